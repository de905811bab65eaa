{#- stablehlo.dynamic_pad, which IREE cannot lower, for padding at the high end. Negative padding crops. -#}
{% from "macros.mlir" import signature, measure, dims -%}
{% set x, y = tensors.x, results.y -%}
{% set window -%}
[{{ ([0] * x.rank) | join(", ") }}] [
  {%- for size in x.shape %}{{ size if size is not none else "%kept" ~ loop.index0 }}{{ ", " if not loop.last }}{% endfor -%}
] [{{ ([1] * x.rank) | join(", ") }}]
{%- endset -%}
{{ signature(name, tensors, sizes, results) }} {
  {{- measure("x", x) }}
  {%- for axis in x.dynamic %}
  %kept{{ axis }} = arith.minui %x_d{{ axis }}, %y_d{{ axis }} : index
  {%- endfor %}
  %common = tensor.extract_slice %x{{ window }} : {{ x }} to {{ x }}
  %padding = tensor.extract %fill[] : {{ tensors.fill }}
  %empty = tensor.empty({{ dims("y", y) }}) : {{ y }}
  %filled = linalg.fill ins(%padding : {{ y.element }}) outs(%empty : {{ y }}) -> {{ y }}
  %y = tensor.insert_slice %common into %filled{{ window }} : {{ x }} into {{ y }}
  return %y : {{ y }}
}
