{#- y[r,j,w] combines x[r, start : stop : step, w]. The range is block j, the part of its block that ends with
    j, or what `starts` and `stops` hold. The terms are taken 32 at a time, which keeps a sum's error small. -#}
{% from "primitives/macros.mlir" import each_element -%}
{% set x, E = tensors.x, tensors.x.element -%}
{% set op = {
  "f": {"add": "addf", "mul": "mulf", "max": "maximumf", "min": "minimumf"},
  "i": {"max": "maxsi", "min": "minsi"},
  "u": {"max": "maxui", "min": "minui"},
}[kind].get(combine, combine ~ "i") -%}
{% call each_element(name, tensors, sizes, results) %}
  %step = arith.constant {{ step }} : index
  %stride = arith.constant {{ 32 * step }} : index
  %bits = arith.constant {{ identity }} : i32
  %identity = arith.bitcast %bits : i32 to {{ E }}
  {%- if over == "ranges" %}
  %start32 = tensor.extract %starts[%i0, %i1] : {{ tensors.starts }}
  %stop32 = tensor.extract %stops[%i0, %i1] : {{ tensors.stops }}
  %start = arith.index_cast %start32 : i32 to index
  %end = arith.index_cast %stop32 : i32 to index
  {%- else %}
  %block = arith.constant {{ block }} : index
  {%- if over == "blocks" %}
  %start = arith.muli %i1, %block : index
  %end = arith.addi %start, %block : index
  {%- else %}
  %earlier = arith.remui %i1, %block : index
  %start = arith.subi %i1, %earlier : index
  %end = arith.addi %i1, %step : index
  {%- endif %}
  {%- endif %}
  %stop = arith.minsi %end, %x_d1 : index
  %total = scf.for %first = %start to %stop step %stride iter_args(%so_far = %identity) -> {{ E }} {
    %further = arith.addi %first, %stride : index
    %last = arith.minsi %further, %stop : index
    %part = scf.for %k = %first to %last step %step iter_args(%before = %identity) -> {{ E }} {
      %term = tensor.extract %x[%i0, %k, %i2] : {{ x }}
      %after = arith.{{ op }} %before, %term : {{ E }}
      scf.yield %after : {{ E }}
    }
    %next = arith.{{ op }} %so_far, %part : {{ E }}
    scf.yield %next : {{ E }}
  }
  linalg.yield %total : {{ E }}
{%- endcall %}
