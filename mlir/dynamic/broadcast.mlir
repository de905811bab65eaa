{#- stablehlo.dynamic_broadcast_in_dim. IREE fails where it cannot tell whether a dynamic dimension is 1
    and expands; in what JAX exports, only a dimension that is fixed at 1 does. -#}
{% from "macros.mlir" import signature, dims, affine, parallel -%}
{% set rank = results.y.rank -%}
{{ signature(name, tensors, sizes, results) }} {
  %empty = tensor.empty({{ dims("y", results.y) }}) : {{ results.y }}
  %y = linalg.generic {indexing_maps = [{{ affine(rank, axes) }}, {{ affine(rank, range(rank)) }}], {{ parallel(rank) }}}
      ins(%x : {{ tensors.x }}) outs(%empty : {{ results.y }}) {
  ^bb0(%element: {{ results.y.element }}, %unset: {{ results.y.element }}):
    linalg.yield %element : {{ results.y.element }}
  } -> {{ results.y }}
  return %y : {{ results.y }}
}
