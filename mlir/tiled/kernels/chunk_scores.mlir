{#- The causal scores within a chunk, with E[t,s] = g^(t-s-1) x[t] y[s]' for s < t, and 0 otherwise.

    forward     x = y = Q      out = A = g E, and `e` = E
    backward    x = dO, y = V  out = P = g E, and the terms of sum((t - s) * probe * (dO V'))

    Tiles above the diagonal's squares of SIDE are left unwritten: nothing reads them. -#}
{% set place %}
column = tile % {{ C // tile.n }} * {{ tile.n }}
rest = tile // {{ C // tile.n }}
t = rest % cdiv(T, {{ tile.m }}) * {{ tile.m }}
bh = rest // cdiv(T, {{ tile.m }})
s = t // {{ C }} * {{ C }} + column
needed = s < (t // {{ SIDE }} + 1) * {{ SIDE }}
height = min(T - t, {{ tile.m }}) {{ "if needed else 0" if "terms" not in tensors }}
width = max(min(T - s, {{ tile.n }}), 0) if needed else 0
{% endset -%}
{% from "tiled/syntax.mlir" import let -%}
{% import "tiled/kernel.mlir" as k with context -%}
{% import "tiled/chunk_weights.mlir" as weights with context -%}
{% set V = k.vector -%}
{% set Lags, Causal = "vector<%dxi32>" % lanes, "vector<%dxi1>" % lanes -%}
{% set y = "y" if "y" in tensors else "x" -%}
{% call k.executable() %}
{{ k.tensor("x", "T", K) }}
{{ k.tensor("y", "T", K) }}
{{ weights.tensors_of(k) }}
{% for name in ("probe", "out", "e") %}{{ k.tensor(name, "T", C) }}{% endfor %}
{{ k.terms_tensor() }}
{{ k.matmul("xy", "x", y, right_transposed=true, lag="t - s") }}

{% call k.hook("mask", adds="terms" in tensors, into=("out", "bh", "t + r", "column + c")) %}
  {{ weights.of_scores(k, "t + r", "t + r - s - c") }}
  {{ k.store("e", "bh", "t + r", "column + c", "e") if "e" in tensors }}
  {%- if "terms" in tensors %}
  {{ k.load("probe", "probe", "bh", "t + r", "column + c") }}
  %counts = arith.sitofp %lags : {{ Lags }} to {{ V }}
  %counted = arith.mulf %counts, %sum : {{ V }}
  %probed = arith.mulf %counted, %probe : {{ V }}
  %term = arith.select %causal, %probed, %zeros : {{ Causal }}, {{ V }}
  {%- endif %}
{% endcall %}

{% call k.each_tile() %}
  {{ k.clear("empty") }}
  {{ k.multiply("xy", "empty", "xy", ("bh", "t", 0), ("bh // share" if y == "y" else "bh", 0, "s"), "%d if width > 0 else 0" % K) }}
  {{ k.apply("masked", "xy", "mask") }}
  {{ k.store_term("masked_term") if "terms" in tensors }}
{% endcall %}
{% endcall %}
