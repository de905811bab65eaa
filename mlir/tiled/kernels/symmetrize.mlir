{#- out = P + P' within each chunk, from the part of P that lies below the diagonal. -#}
{% from "tiled/syntax.mlir" import let -%}
{% import "tiled/kernel.mlir" as k with context -%}
{% set V = k.vector -%}
{% call k.executable() %}
{{ k.tensor("p", "T", C) }}
{{ k.tensor("out", "T", C) }}
{% call k.each_vector(C) %}
  {% call let() %}
    bh = line // T
    t = line % T
    own = t % {{ C }}
  {% endcall %}
  {{ k.gather("both", "p", "bh", "t - own + max(own, column + offset)", "min(own, column + offset)") }}
  {{ k.store("out", "bh", "t", "column", "both") }}
{% endcall %}
{% endcall %}
