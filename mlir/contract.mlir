{#- An einsum of two operands with sums in f32 or i32. IREE's own lowering of stablehlo.dot_general reshapes
    away dimensions of size 1, and then fails on that reshape if another size is symbolic.
    Unless it `fuses`, it is a dispatch that nothing after it joins. -#}
{% from "macros.mlir" import signature, dims, shaped, affine -%}
{% set rank, Sums, E = kept + summed, results.y, results.y.element -%}
{{ signature(name, tensors, sizes, results) }} {
  {%- if not fuses %}
  %alone = flow.dispatch.region -> ({{ shaped("y", Sums) }}) {
  {%- endif %}
  %zero = arith.constant {{ 0.0 if E == "f32" else 0 }} : {{ E }}
  %empty = tensor.empty({{ dims("y", Sums) }}) : {{ Sums }}
  %zeros = linalg.fill ins(%zero : {{ E }}) outs(%empty : {{ Sums }}) -> {{ Sums }}
  %y = linalg.generic {
      indexing_maps = [{{ affine(rank, axes.left) }}, {{ affine(rank, axes.right) }}, {{ affine(rank, range(kept)) }}],
      iterator_types = [{{ (['"parallel"'] * kept + ['"reduction"'] * summed) | join(", ") }}]}
      ins(%left, %right : {{ tensors.left }}, {{ tensors.right }}) outs(%zeros : {{ Sums }}) {
  ^bb0({% for side, type in tensors.items() %}%{{ side }}_{{ type.element }}: {{ type.element }}, {% endfor %}%sum: {{ E }}):
    {%- for side, type in tensors.items() if type.element != E %}
    %{{ side }}_f32 = arith.extf %{{ side }}_{{ type.element }} : {{ type.element }} to f32
    {%- endfor %}
    %product = arith.mul{{ E[0] }} %left_{{ E }}, %right_{{ E }} : {{ E }}
    %next = arith.add{{ E[0] }} %sum, %product : {{ E }}
    linalg.yield %next : {{ E }}
  } -> {{ Sums }}
  {%- if not fuses %}
  flow.return %y : {{ Sums }}
  }
  {%- endif %}
  return %{{ "y" if fuses else "alone" }} : {{ Sums }}
}
