{#- out[part, h] = x' dz, summed over `batch_span` batch rows and SPAN tokens of each. -#}
{% set place %}
d = tile % cdiv({{ D }}, {{ tile.m }}) * {{ tile.m }}
rest = tile // cdiv({{ D }}, {{ tile.m }})
n = rest % cdiv({{ N }}, {{ tile.n }}) * {{ tile.n }}
part = rest // cdiv({{ N }}, {{ tile.n }})
h = part % {{ H }}
t = part // {{ H }} % cdiv(T, {{ SPAN }}) * {{ SPAN }}
first = part // {{ H }} // cdiv(T, {{ SPAN }}) * batch_span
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

{{ k.hook("write", into=("out", "part", "d + r", "n + c")) }}

{% call k.each_tile() %}
  {{ k.find_live("n", tile.n) }}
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
  {{ k.apply("written", "dw", "write") }}
{% endcall %}
{% endcall %}
