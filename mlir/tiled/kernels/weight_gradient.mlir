{#- out[part, h] = x' dz, summed over `batch_span` batch rows and SPAN tokens of each.
    Without IS_SPLIT, out[h] is the sum of those parts. -#}
{% macro locate(span) -%}
t = {{ span }} % cdiv(T, {{ SPAN }}) * {{ SPAN }}
first = {{ span }} // cdiv(T, {{ SPAN }}) * batch_span
{%- endmacro -%}
{% set place %}
d = tile % cdiv({{ D }}, {{ tile.m }}) * {{ tile.m }}
rest = tile // cdiv({{ D }}, {{ tile.m }})
n = rest % cdiv({{ N }}, {{ tile.n }}) * {{ tile.n }}
part = rest // cdiv({{ N }}, {{ tile.n }})
h = part % {{ H }}
{{ locate("(part // %d)" % H) if IS_SPLIT }}
height = min({{ D }} - d, {{ tile.m }})
width = min({{ N }} - n, {{ tile.n }})
{% endset -%}
{% from "tiled/syntax.mlir" import let -%}
{% import "tiled/kernel.mlir" as k with context -%}
{% set V = k.vector -%}
{% call k.executable() %}
{{ k.tensor("x", "T", D) }}
{{ k.tensor("dz", "T", N) }}
{{ k.tensor("mask", 1, N) }}
{{ k.tensor("out", D, N) }}
{{ k.matmul("xdz", "x", "dz", left_transposed=true, then=[("out", "part", "d", "n")]) }}

{% if IS_SPLIT -%}
{{ k.hook("write", into=("out", "part", "d + r", "n + c")) }}
{%- else -%}
{% call k.hook("write", into=("out", "part", "d + r", "n + c")) %}
  {{ k.load("earlier", "out", "part", "d + r if at > 0 else %d" % D, "n + c") }}
  %new = arith.addf %earlier, %sum : {{ V }}
{% endcall %}
{%- endif %}

{% macro add_span(at) %}
  {{ k.clear("empty") }}
  {% call let() %}
    end = min(first + batch_span, B) if live else first
    one = 1
  {% endcall %}
  {{ k.sums("dw") }} = scf.for %b = %first to %end step %one iter_args({{ k.carry("before", "empty") }}) -> ({{ k.Sums }}) {
    {% call let() %} bh = b * {{ H }} + h {% endcall %}
    {{ k.multiply("after", "before", "xdz", ("bh // share", "d", "t"), ("bh", "t", "n"), "min(T - t, %d)" % SPAN) }}
    scf.yield {{ k.sums("after") }} : {{ k.Sums }}
  }
  {{ k.apply("written", "dw", "write", at) }}
{% endmacro %}

{% call k.each_tile() %}
  {{ k.find_live("n", tile.n) }}
  {%- if IS_SPLIT %}
  {{ add_span(0) }}
  {%- else %}
  {% call let() %}
    zero = 0
    each = 1
    spans = max(cdiv(B, batch_span) * cdiv(T, {{ SPAN }}), 1)
  {% endcall %}
  scf.for %span = %zero to %spans step %each {
    {% call let() %}{{ locate("span") }}{% endcall %}
    {{ add_span("span") }}
  }
  {%- endif %}
{% endcall %}
{% endcall %}
