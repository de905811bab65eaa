{#- stablehlo.gather and dynamic_gather. For each axis of x, `axes` has which of the index's numbers starts it,
    and which axis of y runs along it; either may be none. `lookup` has y's axis for each axis of the indices. -#}
{% from "primitives/macros.mlir" import each_element -%}
{% set x, indices, y = tensors.x, tensors.indices, results.y -%}
{% call each_element(name, tensors, sizes, results) %}
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  {%- for number, along in axes %}{% set axis = loop.index0 %}
  {%- if number is not none %}
  %number{{ axis }} = arith.constant {{ number }} : index
  %given{{ axis }} = tensor.extract %indices[
    {%- for each in lookup %}{{ "%number" ~ axis if each is none else "%i" ~ each }}{{ ", " if not loop.last }}{% endfor -%}
  ] : {{ indices }}
  %asked{{ axis }} = arith.index_cast %given{{ axis }} : {{ indices.element }} to index
  // A start is clamped so that its whole slice lies inside.
  %last{{ axis }} = arith.subi %x_d{{ axis }}, {{ "%one" if along is none else "%y_d" ~ along }} : index
  %inside{{ axis }} = arith.minsi %asked{{ axis }}, %last{{ axis }} : index
  %start{{ axis }} = arith.maxsi %inside{{ axis }}, %zero : index
  {%- endif %}
  %at{{ axis }} = arith.addi {{ "%zero" if number is none else "%start" ~ axis }}, {{ "%zero" if along is none else "%i" ~ along }} : index
  {%- endfor %}
  %element = tensor.extract %x[%at{{ range(x.rank) | join(", %at") }}] : {{ x }}
  linalg.yield %element : {{ y.element }}
{%- endcall %}
