{#- out = LayerNorm(x), or LayerNorm(residual + LayerNorm(x)), with a workgroup for each row. The `parts` of `mix` may stand for both. -#}
{% import "tiled/kernel.mlir" as k with context -%}
{% import "tiled/rows.mlir" as r with context -%}
{% set column = "own * %d" % lanes -%}
{% call k.executable() %}
{{ r.norm_tensors(k) }}
{% for name in ("x", "residual", "out") %}{{ k.tensor(name, 1, D) }}{% endfor %}
{{ k.tensor("parts", "count + 1", D) }}
{% call r.each_group() %}
  {%- if "parts" in tensors %}
  {% call r.add_rows("parts", "tile", 0, "count") %}{{ r.put("total", "%d + slot" % r.FIRST) }}{% endcall %}
  {% call r.residual_norm("parts", "tile", "count", "0 == 0") %}{{ k.store("out", "tile", 0, column, "x") }}{% endcall %}
  {%- else %}
  {% call r.each(r.wide) %}
    {{ k.load("given", "x", "tile", 0, "column") }}
    {{ r.put("given", "%d + slot" % r.FIRST) }}
  {% endcall %}
  {%- if "residual" in tensors %}
  {% call r.residual_norm("residual", "tile", 0, "0 == 0") %}{{ k.store("out", "tile", 0, column, "x") }}{% endcall %}
  {%- else %}
  {% call r.normalize(r.FIRST) %}{{ k.store("out", "tile", 0, column, "normal") }}{% endcall %}
  {%- endif %}
  {%- endif %}
{% endcall %}
{% endcall %}
