{#- y = (x * 2^shift) mod divisor, a byte of the shift at a time. -#}
{% from "primitives/macros.mlir" import each_element -%}
{% call each_element(name, tensors, sizes, results) %}
  {%- for tensor, type in tensors.items() %}
  %own_{{ tensor }} = tensor.extract %{{ tensor }}[%i0] : {{ type }}
  {%- endfor %}
  %zero = arith.constant 0 : i32
  %byte = arith.constant 8 : i32
  %first = arith.remui %own_x, %own_divisor : i32
  %rest = scf.for %done = %zero to %own_shift step %byte iter_args(%before = %first) -> i32 : i32 {
    %left = arith.subi %own_shift, %done : i32
    %bits = arith.minsi %left, %byte : i32
    %shifted = arith.shli %before, %bits : i32
    %after = arith.remui %shifted, %own_divisor : i32
    scf.yield %after : i32
  }
  linalg.yield %rest : i32
{%- endcall %}
