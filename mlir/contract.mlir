{#- An einsum of two operands with f32 sums. IREE's own lowering of stablehlo.dot_general reshapes away
    dimensions of size 1, and then fails on that reshape if another size is symbolic. -#}
{% from "macros.mlir" import signature, dims, affine -%}
{% set rank, Sums = kept + summed, results.y.of("f32") -%}
{{ signature(name, tensors, sizes, results) }} {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty({{ dims("y", Sums) }}) : {{ Sums }}
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : {{ Sums }}) -> {{ Sums }}
  %y = linalg.generic {
      indexing_maps = [{{ affine(rank, axes.left) }}, {{ affine(rank, axes.right) }}, {{ affine(rank, range(kept)) }}],
      iterator_types = [{{ (['"parallel"'] * kept + ['"reduction"'] * summed) | join(", ") }}]}
      ins(%left, %right : {{ tensors.left }}, {{ tensors.right }}) outs(%zeros : {{ Sums }}) {
  ^bb0(%left_f{{ "32" if tensors.left.element == "f32" else "16" }}: {{ tensors.left.element }}, %right_f{{ "32" if tensors.right.element == "f32" else "16" }}: {{ tensors.right.element }}, %sum: f32):
    {%- for side, type in tensors.items() if type.element != "f32" %}
    %{{ side }}_f32 = arith.extf %{{ side }}_f16 : {{ type.element }} to f32
    {%- endfor %}
    %product = arith.mulf %left_f32, %right_f32 : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> {{ Sums }}
  {%- if Sums == results.y %}
  return %y : {{ Sums }}
  {%- else %}
  %narrow = stablehlo.convert %y : ({{ Sums }}) -> {{ results.y }}
  return %narrow : {{ results.y }}
  {%- endif %}
}
