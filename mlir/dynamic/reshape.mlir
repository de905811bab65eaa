{#- stablehlo.dynamic_reshape, which IREE cannot lower. -#}
{% from "macros.mlir" import signature, measure, shaped -%}
{{ signature(name, tensors, sizes, results) }} {
  {{- measure("x", tensors.x) }}
  %y = flow.tensor.reshape %x : {{ shaped("x", tensors.x) }} -> {{ shaped("y", results.y) }}
  return %y : {{ results.y }}
}
