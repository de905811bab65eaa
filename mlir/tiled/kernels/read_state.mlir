{#- One token's context, in a part for each SPAN latents. It has p = filled + t tokens before it that rho has not had:
        c = g^p scale (q rho) + the sum over s < p of g^(p-s) (q . query[s]) value[s]
    The spans take those s in turn. Rows of rho with a q of zero are not read, nor is the tail past `filled`. -#}
{% from "tiled/syntax.mlir" import let -%}
{% import "tiled/kernel.mlir" as k with context -%}
{% import "tiled/rows.mlir" as r with context -%}
{% set V, width, spans = k.vector, r.wide * lanes, (N + SPAN - 1) // SPAN -%}
{#- How many loads of a score are under way at once. -#}
{% set few = 8 if N % (8 * width) == 0 else 1 -%}
{% call k.executable() %}
{{ k.tensor("rho", N, D) }}
{% for name, fresh, columns in (("earlier_queries", "query", N), ("earlier_values", "value", D)) %}
{{ k.tensor(name, K, columns) }}
{{ k.tensor(fresh, "B * T", columns) }}
{% endfor %}
{% for name in ("filled", "decay", "scale") %}{{ k.tensor(name, 1, 1) }}{% endfor %}
{{ k.tensor("parts", spans, D) }}

func.func private @power(%g: {{ V }}, %exponent: index) -> {{ V }} {
  %ones = arith.constant dense<1.0> : {{ V }}
  %last:3 = scf.while (%product = %ones, %square = %g, %bits = %exponent) : ({{ V }}, {{ V }}, index) -> ({{ V }}, {{ V }}, index) {
    {% call let() %} goes_on = bits > 0 {% endcall %}
    scf.condition(%goes_on) %product, %square, %bits : {{ V }}, {{ V }}, index
  } do {
  ^next(%so_far: {{ V }}, %factor: {{ V }}, %left: index):
    {% call let() %}
      is_odd = left % 2 == 1
      half = left // 2
    {% endcall %}
    %with = arith.mulf %so_far, %factor : {{ V }}
    %chosen = scf.if %is_odd -> {{ V }} {
      scf.yield %with : {{ V }}
    } else {
      scf.yield %so_far : {{ V }}
    }
    %squared = arith.mulf %factor, %factor : {{ V }}
    scf.yield %chosen, %squared, %half : {{ V }}, {{ V }}, index
  }
  return %last#0 : {{ V }}
}

{#- Leaves at SECOND a row of numbers whose sum is q . a row of `source`. -#}
{% macro score(source, matrix, row) -%}
  {% call let() %}
    end = {{ N }}
    leap = {{ few * width }}
  {% endcall %}
  %products = scf.for %latent = %column to %end step %leap iter_args(%sum0 = %zeros) -> {{ V }} {
    {%- for each in range(few) %}
    {{ k.load("own%d" % each, "query", "h", "token", "latent + %d" % (each * width)) }}
    {{ k.load("other%d" % each, source, matrix, row, "latent + %d" % (each * width)) }}
    {%- endfor %}
    {%- for each in range(few) %}
    %sum{{ each + 1 }} = vector.fma %own{{ each }}, %other{{ each }}, %sum{{ each }} : {{ V }}
    {%- endfor %}
    scf.yield %sum{{ few }} : {{ V }}
  }
  {{ r.put("products", "%d + slot" % r.SECOND) }}
{%- endmacro %}

{% call r.each_group() %}
  {#- A row's tokens are neighbours, so that they find its rho in the cache. #}
  {% call let() %}
    t = tile % T
    span = tile // T % {{ spans }}
    bh = tile // T // {{ spans }}
    b = bh // {{ H }}
    h = bh % {{ H }}
    token = b * T + t
    top = span * {{ SPAN }}
    turns = {{ spans }}
  {% endcall %}
  {{ k.load_index("given", "filled", "b", 0) }}
  {{ k.load_one("g", "decay", "h", 0, 0) }}
  {{ k.load_or_ones("scale", "scale", "bh", 0, 0, one=true) }}
  {% call let() %}
    held = max(min(given, {{ K }}), 0)
    before = held + t
  {% endcall %}
  {% call r.each(r.deep, aside=true) %}
    {{ k.load("q", "query", "h", "token", "top + column") }}
    {{ r.put("q", "%d + slot" % r.FACTORS) }}
  {% endcall %}
  {% call r.each(r.wide) %}{{ r.put("zeros", "%d + slot" % r.FIRST) }}{% endcall %}

  scf.for %s = %span to %before step %turns {
    {% call let() %}
      is_earlier = s < held
      fresh = B * T if is_earlier else b * T + s - held
      lag = before - s
    {% endcall %}
    {% call r.each(r.wide) %}
      scf.if %is_earlier {
        {{ score("earlier_queries", "bh", "s") }}
      } else {
        {{ score("query", "h", "fresh") }}
      }
    {% endcall %}
    {% call r.each([r.wide, threads] | min) %}
      {{ r.total("score", r.SECOND) }}
      %faded = func.call @power(%g, %lag) : ({{ V }}, index) -> {{ V }}
      %weight = arith.mulf %faded, %score : {{ V }}
      {% call let() %} all = {{ r.wide }} {% endcall %}
      scf.for %own = %slot to %all step %stride {
        {{ k.load("earlier", "earlier_values", "b", "s if is_earlier else %d" % K, "own * %d" % lanes) }}
        {{ k.load("recent", "value", 0, "fresh", "own * %d" % lanes) }}
        {{ r.get("so_far", "%d + own" % r.FIRST) }}
        %v = arith.addf %earlier, %recent : {{ V }}
        %more = vector.fma %weight, %v, %so_far : {{ V }}
        {{ r.put("more", "%d + own" % r.FIRST) }}
      }
    {% endcall %}
  }

  %aged = func.call @power(%g, %before) : ({{ V }}, index) -> {{ V }}
  %carried = arith.mulf %aged, %scale : {{ V }}
  {% call r.add_rows("rho", "bh", "top", "min(%d - top, %d)" % (N, SPAN), r.FACTORS) %}
    {{ r.get("from_tail", "%d + slot" % r.FIRST) }}
    %context = vector.fma %carried, %total, %from_tail : {{ V }}
    {{ k.store("parts", "h * B * T + token", "span", "column", "context") }}
  {% endcall %}
{% endcall %}
{% endcall %}
