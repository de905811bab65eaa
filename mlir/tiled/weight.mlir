{#- A matmul's `weight`. It is either [D,N], or the model's `rows`: [N,D] in any type, and maybe with `scales`. -#}
{% set is_rows = "rows" in tensors -%}
{% set name = "weight" if "scales" in tensors or not is_rows else "rows" -%}

{% macro tensors_of(k) -%}
{{ k.tensor("weight", D, N) }}
{{ k.tensor("rows", N, D) }}
{{ k.tensor("scales", 1, N) }}
{% if "scales" in tensors -%}
func.func private @weight(%matrix: index, %row: index, %column: index) -> {{ k.vector }} {
  {{ k.load("steps", "rows", "matrix", "row", "column") }}
  {{ k.load_one("scale", "scales", "matrix", 0, "row") }}
  %w = arith.mulf %steps, %scale : {{ k.vector }}
  return %w : {{ k.vector }}
}
{% if engine_name == "cpu" -%}
func.func private @weight.prefetch(%matrix: index, %row: index, %column: index) {
  func.call @rows.prefetch(%matrix, %row, %column) : (index, index, index) -> ()
  return
}
{%- endif %}
{%- endif %}
{%- endmacro %}
