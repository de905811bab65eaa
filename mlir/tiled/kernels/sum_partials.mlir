{#- out [outer, groups, rows, COLUMNS] = sums of `span` consecutive parts of [outer, count, rows, COLUMNS],
    and of any `remainder` beside them, or each times its `factor` -#}
{% from "tiled/syntax.mlir" import let -%}
{% import "tiled/kernel.mlir" as k with context -%}
{% set V = k.vector -%}
{% call k.executable() %}
{% for name in ("parts", "remainder", "factor", "out") %}{{ k.tensor(name, "rows", COLUMNS) }}{% endfor %}
{% call k.each_vector(COLUMNS) %}
  {% call let() %}
    row = line % rows
    group = line // rows
    outer = group // cdiv(count, span)
    first = group % cdiv(count, span) * span
    end = min(first + span, count)
    one = 1
  {% endcall %}
  %total = scf.for %each = %first to %end step %one iter_args(%before = %zeros) -> {{ V }} {
    {{ k.load("part", "parts", "outer * count + each", "row", "column") }}
    {%- if "remainder" in tensors %}
    {{ k.load("lost", "remainder", "outer * count + each", "row", "column") }}
    %whole = arith.addf %part, %lost : {{ V }}
    {%- elif "factor" in tensors %}
    {{ k.load("factor", "factor", "outer * count + each", "row", "column") }}
    %whole = arith.mulf %part, %factor : {{ V }}
    {%- endif %}
    %after = arith.addf %before, %{{ "whole" if "remainder" in tensors or "factor" in tensors else "part" }} : {{ V }}
    scf.yield %after : {{ V }}
  }
  {{ k.store("out", "group", "row", "column", "total") }}
{% endcall %}
{% endcall %}
