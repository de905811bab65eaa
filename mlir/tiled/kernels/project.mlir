{#- out = mask * (x W + bias - threshold), or mask * grad, where the gate is open. -#}
{% set place %}
n = tile % cdiv({{ N }}, {{ tile.n }}) * {{ tile.n }}
rest = tile // cdiv({{ N }}, {{ tile.n }})
t = rest % cdiv(T, {{ tile.m }}) * {{ tile.m }}
h = rest // cdiv(T, {{ tile.m }}) // B
bh = rest // cdiv(T, {{ tile.m }}) % B * {{ H }} + h
height = min(T - t, {{ tile.m }})
width = min({{ N }} - n, {{ tile.n }})
{% endset -%}
{% from "tiled/syntax.mlir" import let -%}
{% import "tiled/kernel.mlir" as k with context -%}
{% set V = k.vector -%}
{% call k.executable() %}
{{ k.tensor("x", "T", D) }}
{{ k.tensor("weight", D, N) }}
{{ k.tensor("bias", H, N) }}
{{ k.tensor("threshold", 1, 1) }}
{{ k.tensor("mask", 1, N) }}
{{ k.tensor("grad", "T", N) }}
{{ k.tensor("out", "T", N) }}
{{ k.product("xw", "x", "weight", then=[("grad", "bh", "t", "n"), ("out", "bh", "t", "n")]) }}

{% call k.hook("activate", into=("out", "bh", "t + r", "n + c")) %}
  {{ k.load("bias", "bias", 0, "h", "n + c") }}
  {{ k.load_one("threshold", "threshold", 0, 0, 0) }}
  {{ k.load("mask", "mask", 0, 0, "n + c") }}
  %shift = arith.subf %bias, %threshold : {{ V }}
  %excess = arith.addf %sum, %shift : {{ V }}
  {%- if "grad" in tensors %}
  {{ k.load("grad", "grad", "bh", "t + r", "n + c") }}
  {%- endif %}
  %passed = arith.mulf {{ "%grad" if "grad" in tensors else "%excess" }}, %mask : {{ V }}
  // The gate is judged on bits. A driver may turn a comparison of floats into a max, which hides a NaN.
  {%- set Bits = "vector<%dxi32>" % lanes %}
  %excess_bits = arith.bitcast %excess : {{ V }} to {{ Bits }}
  %mask_bits = arith.bitcast %mask : {{ V }} to {{ Bits }}
  {% call let(Bits) %} closed = excess_bits <= 0xFF800000 or excess_bits == 0 or mask_bits << 1 == 0 {% endcall %}
  %new = arith.select %closed, %zeros, %passed : vector<{{ lanes }}xi1>, {{ V }}
{% endcall %}

{% call k.each_tile() %}
  {{ k.find_live("n", tile.n) }}
  {{ k.clear("empty") }}
  {{ k.multiply("z", "empty", "xw", ("bh // share", "t", 0), ("h", 0, "n"), "%d if live else 0" % D) }}
  {{ k.apply("y", "z", "activate") }}
{% endcall %}
{% endcall %}
