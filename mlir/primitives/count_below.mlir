{#- y[r,j] is how many of the sorted keys[r] are less than j. -#}
{% from "primitives/macros.mlir" import each_element, bisect -%}
{% call each_element(name, tensors, sizes, results) %}
  %zero = arith.constant 0 : index
  %j = arith.index_cast %i1 : index to i32
  {% call bisect("below", "%zero", "%keys_d1") %}
    %key = tensor.extract %keys[%i0, %middle] : {{ tensors["keys"] }}
    %holds = arith.cmpi slt, %key, %j : i32
  {%- endcall %}
  %count = arith.index_cast %below : index to i32
  linalg.yield %count : i32
{%- endcall %}
