{#- An einsum of two operands with f32 sums. IREE's own lowering of stablehlo.dot_general reshapes away
    dimensions of size 1, and then fails on that reshape if another size is symbolic. -#}
{% from "macros.mlir" import signature, dims, affine -%}
{% set rank = kept + summed -%}
{{ signature(name, tensors, sizes, results) }} {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty({{ dims("y", results.y) }}) : {{ results.y }}
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : {{ results.y }}) -> {{ results.y }}
  %y = linalg.generic {
      indexing_maps = [{{ affine(rank, axes.left) }}, {{ affine(rank, axes.right) }}, {{ affine(rank, range(kept)) }}],
      iterator_types = [{{ (['"parallel"'] * kept + ['"reduction"'] * summed) | join(", ") }}]}
      ins(%left, %right : {{ tensors.left }}, {{ tensors.right }}) outs(%zeros : {{ results.y }}) {
  ^bb0(%l: {{ tensors.left.element }}, %r: {{ tensors.right.element }}, %sum: f32):
    {%- if tensors.left.element == "f32" %}
    %product = arith.mulf %l, %r : f32
    {%- else %}
    %l_wide = arith.extf %l : {{ tensors.left.element }} to f32
    %r_wide = arith.extf %r : {{ tensors.right.element }} to f32
    %product = arith.mulf %l_wide, %r_wide : f32
    {%- endif %}
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> {{ results.y }}
  return %y : {{ results.y }}
}
