{#- One token over SPAN rows of S: their share of the context q S, then S <- g (S + outer(q, v)).
    Each element of S is read and then written by one thread, so `final` may be `rho` itself. -#}
{% from "tiled/syntax.mlir" import let -%}
{% import "tiled/kernel.mlir" as k with context -%}
{% set V = k.vector -%}
{% set spans = (N + SPAN - 1) // SPAN -%}
{% call k.executable() %}
{{ k.tensor("query", 1, N) }}
{{ k.tensor("value", 1, D) }}
{{ k.tensor("decay", H, 1) }}
{% for name in ("rho", "final") %}{{ k.tensor(name, N, D) }}{% endfor %}
{{ k.tensor("parts", spans, D) }}
{% call k.each_vector(D) %}
  {% call let() %}
    bh = line // {{ spans }}
    span = line % {{ spans }}
    top = span * {{ SPAN }}
    bottom = min(top + {{ SPAN }}, {{ N }})
    one = 1
  {% endcall %}
  {{ k.load_one("g", "decay", 0, "bh %% %d" % H, 0) }}
  {{ k.load("v", "value", "bh // share", 0, "column") }}
  %read = scf.for %n = %top to %bottom step %one iter_args(%before = %zeros) -> {{ V }} {
    {{ k.load_one("q", "query", "bh", 0, "n") }}
    {{ k.load("S", "rho", "bh", "n", "column") }}
    %after = vector.fma %q, %S, %before : {{ V }}
    %written = vector.fma %q, %v, %S : {{ V }}
    %decayed = arith.mulf %g, %written : {{ V }}
    {{ k.store("final", "bh", "n", "column", "decayed") }}
    scf.yield %after : {{ V }}
  }
  {{ k.store("parts", "bh", "span", "column", "read") }}
{% endcall %}
{% endcall %}
