{#- out = mask * (x W + bias - threshold) * gate, or mask * grad * gate, where the ReLU is active. With both,
    `dgate` is the first with grad for its gate. `query` is rope(out). With no mask, out = x W.
    A `seed` adds dropout, and with `gated` this is `gate_backward`. -#}
{% set place %}
n = tile % cdiv({{ N }}, {{ tile.n }}) * {{ tile.n }}
rest = tile // cdiv({{ N }}, {{ tile.n }})
t = rest % cdiv(T, {{ tile.m }}) * {{ tile.m }}
h = rest // cdiv(T, {{ tile.m }}) // B
bh = rest // cdiv(T, {{ tile.m }}) % B * {{ H }} + h
height = min(T - t, {{ tile.m }})
width = min({{ N }} - n, {{ tile.n }})
{% endset -%}
{% import "tiled/kernel.mlir" as k with context -%}
{% from "tiled/activation.mlir" import activate with context -%}
{% import "tiled/weight.mlir" as weight with context -%}
{% import "tiled/rope.mlir" as rope with context -%}
{% import "tiled/dropout.mlir" as dropout with context -%}
{% set V = k.vector -%}
{% call k.executable() %}
{{ k.tensor("x", "T", D) }}
{{ weight.tensors_of(k) }}
{{ k.tensor("bias", H, N) }}
{{ k.tensor("threshold", 1, 1) }}
{{ k.tensor("mask", 1, N) }}
{{ k.tensor("grad", "T", N) }}
{% for name in ("gate", "dgate", "query", "remainder") %}{{ k.tensor(name, "T", N) }}{% endfor %}
{{ rope.tensors_of(k) }}
{{ dropout.tensors_of(k) }}
{{ k.tensor("out", "T", N) }}
{{ k.matmul("xw", "x", weight.name, right_transposed=weight.is_rows, then=[("grad", "bh", "t", "n"), ("gate", "bh", "t", "n"), ("gated", "bh", "t", "n"),
    ("out", "bh", "t", "n"), ("dgate", "bh", "t", "n")]) }}

{% if "gated" in tensors -%}
{% call k.hook("activate", into=("out", "bh", "t + r", "n + c")) %}
  {{ dropout.back(k, "t + r", "n + c") }}
  {{ k.store("dgate", "bh", "t + r", "n + c", "dgate") }}
{% endcall %}
{%- elif "seed" in tensors -%}
{% call k.hook("activate", into=("out", "bh", "t + r", "n + c")) %}
  %whole = scf.execute_region -> {{ V }} {
    {{ activate(k, "t + r", "n + c") }}
    scf.yield %new : {{ V }}
  }
  {{ dropout.drop(k, "whole", "t + r", "n + c") }}
{% endcall %}
{%- elif "mask" not in tensors -%}
{{ k.hook("activate", into=("out", "bh", "t + r", "n + c")) }}
{%- else -%}
{% call k.hook("activate", into=("out", "bh", "t + r", "n + c")) %}
  {{ activate(k, "t + r", "n + c") }}
  {{ k.store_remainder("bh", "t + r", "n + c", "new") }}
  {%- if "dgate" in tensors %}
  %both = arith.mulf %own, %excess : {{ V }}
  %dgate = arith.select %closed, %zeros, %both : vector<{{ lanes }}xi1>, {{ V }}
  {{ k.store("dgate", "bh", "t + r", "n + c", "dgate") }}
  {%- elif "query" in tensors %}
  {{ rope.angles(k, "bh // %d" % H, "t + r", "n + c") }}
  {{ rope.turn("rotated", "new") }}
  {{ k.store("query", "bh", "t + r", "n + c", "rotated") }}
  {%- endif %}
{% endcall %}
{%- endif %}

{% call k.each_tile() %}
  {{ k.find_live("n", tile.n) if "mask" in tensors else "%live = arith.constant true" }}
  {{ k.clear("empty") }}
  {{ k.multiply("z", "empty", "xw", ("bh // share", "t", 0), ("h", 0, "n"), "%d if live else 0" % D) }}
  {{ k.apply("y", "z", "activate") }}
{% endcall %}
{% endcall %}
