{#- out[h,d,n] = rows[h,n,d] * scales[h,n], a square of vectors at a time. -#}
{% from "tiled/syntax.mlir" import let, transpose -%}
{% import "tiled/kernel.mlir" as k with context -%}
{% set V = k.vector -%}
{% call k.executable() %}
{{ k.tensor("rows", N, D) }}
{{ k.tensor("scales", 1, N) }}
{{ k.tensor("out", D, N) }}
{% call k.each_vector(N) %}
  {% call let() %}
    h = line // cdiv({{ D }}, {{ lanes }})
    d = line % cdiv({{ D }}, {{ lanes }}) * {{ lanes }}
  {% endcall %}
  {%- for row in range(lanes) %}
  %square.{{ row }} = scf.execute_region -> {{ V }} {
    {{ k.load("row", "rows", "h", "column + %d" % row, "d") }}
    scf.yield %row : {{ V }}
  }
  {%- endfor %}
  {{ transpose("transposed", "square", lanes, V) }}
  {{ k.load_or_ones("scale", "scales", "h", 0, "column") }}
  {%- for row in range(lanes) %}
  scf.execute_region {
    %scaled = arith.mulf %transposed.{{ row }}, %scale : {{ V }}
    {{ k.store("out", "h", "d + %d" % row, "column", "scaled") }}
    scf.yield
  }
  {%- endfor %}
{% endcall %}
{% endcall %}
