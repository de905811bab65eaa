{#- out = w (x states) + pairs y: reads the states and a chunk's own tokens.

    context    O  = a (Q S)   + A V
    value      dV = b (Q dS)  + A' dO
    query      dQ = a (dO S') + (b V) dS' + (P + P') Q

    With `terms` it adds up sum(dw/dg * probe * (x states)). The query form's probe is its y. -#}
{% set place %}
column = tile % cdiv({{ WIDTH }}, {{ tile.n }}) * {{ tile.n }}
rest = tile // cdiv({{ WIDTH }}, {{ tile.n }})
t = rest % cdiv(T, {{ tile.m }}) * {{ tile.m }}
bh = rest // cdiv(T, {{ tile.m }})
chunks = cdiv(T, {{ C }})
chunk = t // {{ C }}
height = min(T - t, {{ tile.m }})
width = min({{ WIDTH }} - column, {{ tile.n }})
{% endset -%}
{% from "tiled/syntax.mlir" import let -%}
{% import "tiled/kernel.mlir" as k with context -%}
{% set V = k.vector -%}
{% set turned = FORM == "query" -%}
{% call k.executable() %}
{% for name in ("x", "bv") %}{{ k.tensor(name, "T", K) }}{% endfor %}
{% for name in ("states", "ds") %}{{ k.tensor(name, *((WIDTH, K) if turned else (K, WIDTH))) }}{% endfor %}
{{ k.tensor("pairs", "T", C) }}
{% for name in ("y", "probe") %}{{ k.tensor(name, "T", WIDTH) }}{% endfor %}
{{ k.powers_tensor() }}
{{ k.tensor("out", "T", WIDTH) }}
{{ k.terms_tensor() }}
{{ k.product("read", "x", "states", right_turned=turned, then=[("y", "bh", "t", "column")] if turned else []) }}
{{ k.product("read_more", "bv", "ds", right_turned=true) if turned }}
{{ k.product("attend", "pairs", "y", left_turned=FORM == "value", then=[("out", "bh", "t", "column")]) }}

{% call k.hook("weigh", changes=true, adds="terms" in tensors) %}
  {% call let() %} exponent = {{ k.exponent("b" if FORM == "value" else "a", "t + r") }} {% endcall %}
  {{ k.load_one("w", "powers", "bh %% %d" % H, 0, "exponent") }}
  %new = arith.mulf %w, %sum : {{ V }}
  {%- if "terms" in tensors %}
  {{ k.load_one("slope", "powers", "bh %% %d" % H, 1, "exponent") }}
  {{ k.load("probe", "y" if turned else "probe", "bh // probe_share", "t + r", "column + c") }}
  %overlap = arith.mulf %sum, %probe : {{ V }}
  %term = arith.mulf %slope, %overlap : {{ V }}
  {%- endif %}
{% endcall %}

{{ k.hook("write", into=("out", "bh", "t + r", "column + c")) }}

{% call k.each_tile() %}
  // A scan with no initial state stored nothing for the chunk that it entered first.
  // A is zero above its diagonal.
  {% call let() %}
    entered = {{ "chunks - 1 - chunk" if FORM == "value" else "chunk" }}
    start = chunk * {{ C }}
    low = {{ "t" if FORM == "value" else "start" }}
    high = min({{ "t + %d" % tile.m if FORM == "context" else "start + %d" % C }}, T)
  {% endcall %}
  {%- set tokens, state = ("bh", "t", 0), ("bh * chunks + chunk", 0, "column") %}
  {{ k.clear("empty") }}
  {{ k.multiply("carried", "empty", "read", tokens, state, "%d if entered + first > 0 else 0" % K) }}
  {{ k.apply("weighed", "carried", "weigh") }}
  {{ k.multiply("more", "weighed", "read_more", tokens, state, "%d if chunk + 1 < chunks + has_ds else 0" % K) if turned }}
  {%- set pairs = ("bh", "t - start", "low") if FORM == "value" else ("bh", "t", 0) %}
  {{ k.multiply("whole", "more" if turned else "weighed", "attend", pairs, ("bh // y_share", "low", "column"), "high - low") }}
  {{ k.apply("written", "whole", "write") }}
  {{ k.store_term("weighed_term") if "terms" in tensors }}
{% endcall %}
{% endcall %}
