{#- stablehlo.real_dynamic_slice, with its bounds on the host. -#}
{% from "macros.mlir" import signature -%}
{% set axes = range(results.y.rank) -%}
{{ signature(name, tensors, sizes, results) }} {
  %y = tensor.extract_slice %x[%start{{ axes | join(", %start") }}] [
    {%- for size in results.y.shape %}{{ size if size is not none else "%y_d" ~ loop.index0 }}{{ ", " if not loop.last }}{% endfor -%}
  ] [%step{{ axes | join(", %step") }}] : {{ tensors.x }} to {{ results.y }}
  return %y : {{ results.y }}
}
