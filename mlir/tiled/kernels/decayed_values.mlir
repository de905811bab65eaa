{#- out = a x, or b x -#}
{% from "tiled/syntax.mlir" import let -%}
{% import "tiled/kernel.mlir" as k with context -%}
{% import "tiled/chunk_weights.mlir" as weights with context -%}
{% set V = k.vector -%}
{% call k.executable() %}
{{ k.tensor("x", "T", D) }}
{{ weights.tensors_of(k) }}
{{ k.tensor("out", "T", D) }}
{% call k.each_vector(D) %}
  {% call let() %}
    bh = line // T
    t = line % T
  {% endcall %}
  {{ k.load("x", "x", "bh // share", "t", "column") }}
  {{ weights.of_token(k, "w", WEIGHTS, "t") }}
  %decayed = arith.mulf %w, %x : {{ V }}
  {{ k.store("out", "bh", "t", "column", "decayed") }}
{% endcall %}
{% endcall %}
