{#- out = w (x states) + scores y: reads the states and a chunk's own tokens.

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
{% import "tiled/chunk_weights.mlir" as weights with context -%}
{% set V = k.vector -%}
{% set transposed = FORM == "query" -%}
{% call k.executable() %}
{% for name in ("x", "bv") %}{{ k.tensor(name, "T", K) }}{% endfor %}
{% for name in ("states", "ds") %}{{ k.tensor(name, *((WIDTH, K) if transposed else (K, WIDTH))) }}{% endfor %}
{{ k.tensor("scores", "T", C) }}
{% for name in ("y", "probe") %}{{ k.tensor(name, "T", WIDTH) }}{% endfor %}
{{ weights.tensors_of(k) }}
{{ k.tensor("out", "T", WIDTH) }}
{{ k.terms_tensor() }}
{{ k.matmul("read", "x", "states", right_transposed=transposed, then=[("y", "bh", "t", "column")] if transposed else []) }}
{{ k.matmul("read_more", "bv", "ds", right_transposed=true) if transposed }}
{{ k.matmul("attend", "scores", "y", left_transposed=FORM == "value", then=[("out", "bh", "t", "column")]) }}

{% call k.hook("decay", changes=true, adds="terms" in tensors) %}
  {%- set which = "b" if FORM == "value" else "a" %}
  {{ weights.of_token(k, "w", which, "t + r") }}
  %new = arith.mulf %w, %sum : {{ V }}
  {%- if "terms" in tensors %}
  {{ weights.of_token(k, "slope", which, "t + r", slope=true) }}
  {{ k.load("probe", "y" if transposed else "probe", "bh // probe_share", "t + r", "column + c") }}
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
  {{ k.apply("decayed", "carried", "decay") }}
  {{ k.multiply("more", "decayed", "read_more", tokens, state, "%d if chunk + 1 < chunks + has_ds else 0" % K) if transposed }}
  {%- set scores = ("bh", "t - start", "low") if FORM == "value" else ("bh", "t", 0) %}
  {{ k.multiply("whole", "more" if transposed else "decayed", "attend", scores, ("bh // y_share", "low", "column"), "high - low") }}
  {{ k.apply("written", "whole", "write") }}
  {{ k.store_term("decayed_term") if "terms" in tensors }}
{% endcall %}
{% endcall %}
