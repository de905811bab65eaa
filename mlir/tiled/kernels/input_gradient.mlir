{#- out[b,h,split] = dz[b,h] W[h]', summed over all the latents, or over one of `splits` spans of them. -#}
{% set place %}
d = tile % cdiv({{ D }}, {{ tile.n }}) * {{ tile.n }}
spans = {{ "splits" if IS_SPLIT else 1 }}
split = tile // cdiv({{ D }}, {{ tile.n }}) % spans
rest = tile // cdiv({{ D }}, {{ tile.n }}) // spans
t = rest % cdiv(T, {{ tile.m }}) * {{ tile.m }}
h = rest // cdiv(T, {{ tile.m }}) // B
bh = rest // cdiv(T, {{ tile.m }}) % B * {{ H }} + h
height = min(T - t, {{ tile.m }})
width = min({{ D }} - d, {{ tile.n }})
{% endset -%}
{% from "tiled/syntax.mlir" import let -%}
{% import "tiled/kernel.mlir" as k with context -%}
{% import "tiled/weight.mlir" as weight with context -%}
{% call k.executable() %}
{{ k.tensor("dz", "T", N) }}
{{ weight.tensors_of(k) }}
{{ k.tensor("out", "T", D) }}
{{ k.matmul("dzw", "dz", weight.name, right_transposed=not weight.is_rows) }}

{{ k.hook("write", into=("out", "bh * spans + split", "t + r", "d + c")) }}

{% call k.each_tile() %}
  {{ k.clear("empty") }}
  {% call let() %}
    span = cdiv(cdiv({{ N }}, {{ tile.k }}), spans) * {{ tile.k }}
    first = min(split * span, {{ N }})
  {% endcall %}
  {{ k.multiply("dx", "empty", "dzw", ("bh", "t", "first"), ("h", "first", "d"), "min(%d - first, span)" % N) }}
  {{ k.apply("written", "dx", "write") }}
{% endcall %}
{% endcall %}
