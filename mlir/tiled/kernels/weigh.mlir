{#- out = a x, or b x -#}
{% from "tiled/syntax.mlir" import let -%}
{% import "tiled/kernel.mlir" as k with context -%}
{% set V = k.vector -%}
{% call k.executable() %}
{{ k.tensor("x", "T", D) }}
{{ k.powers_tensor() }}
{{ k.tensor("out", "T", D) }}
{% call k.each_vector(D) %}
  {% call let() %}
    bh = line // T
    t = line % T
  {% endcall %}
  {{ k.load("x", "x", "bh // share", "t", "column") }}
  {{ k.load_one("w", "powers", "bh %% %d" % H, 0, k.exponent(WEIGHTS, "t")) }}
  %weighted = arith.mulf %w, %x : {{ V }}
  {{ k.store("out", "bh", "t", "column", "weighted") }}
{% endcall %}
{% endcall %}
