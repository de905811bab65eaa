{#- out[t] = S before token t -#}
{% from "tiled/syntax.mlir" import let -%}
{% import "tiled/kernel.mlir" as k with context -%}
{% import "tiled/chunk_weights.mlir" as weights with context -%}
{% set V = k.vector -%}
{% call k.executable() %}
{{ k.tensor("query", "T", N) }}
{{ k.tensor("value", "T", D) }}
{{ k.tensor("decay", H, 1) }}
{{ weights.tensors_of(k) }}
{% for name in ("rho", "out") %}{{ k.tensor(name, N, D) }}{% endfor %}
{% call k.each_vector(D) %}
  {% call let() %}
    bh = line // {{ N }}
    n = line % {{ N }}
    zero = 0
    one = 1
  {% endcall %}
  {{ k.load_one("g", "decay", 0, "bh %% %d" % H, 0) }}
  {{ k.load("rho", "rho", "bh", "n", "column") }}
  %last = scf.for %t = %zero to %T step %one iter_args(%{{ "carried" if weights.is_packed else "S" }} = %rho) -> {{ V }} {
    {%- if weights.is_packed %}
    {{ weights.row_end(k) }}
    {{ weights.document(k, "t") }}
    {% call let() %}
      is_read = t < row_end
      resets = is_read and document == t
    {% endcall %}
    %S = arith.select %resets, %zeros, %carried : {{ V }}
    {%- endif %}
    {{ k.store("out", "bh * T + t", "n", "column", "S") }}
    {{ k.load_one("q", "query", "bh", "t", "n") }}
    {{ k.load("v", "value", "bh // share", "t", "column") }}
    %written = vector.fma %q, %v, %S : {{ V }}
    %decayed = arith.mulf %g, %written : {{ V }}
    {%- if weights.is_packed %}
    %next = arith.select %is_read, %decayed, %S : {{ V }}
    {%- endif %}
    scf.yield %{{ "next" if weights.is_packed else "decayed" }} : {{ V }}
  }
{% endcall %}
{% endcall %}
