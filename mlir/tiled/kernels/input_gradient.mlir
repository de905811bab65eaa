{#- out[b,h] = dz[b,h] W[h]'. -#}
{% set place %}
d = tile % cdiv({{ D }}, {{ tile.n }}) * {{ tile.n }}
rest = tile // cdiv({{ D }}, {{ tile.n }})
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

{{ k.hook("write", into=("out", "bh", "t + r", "d + c")) }}

{% call k.each_tile() %}
  {{ k.clear("empty") }}
  {{ k.multiply("dx", "empty", "dzw", ("bh", "t", 0), ("h", 0, "d"), N) }}
  {{ k.apply("written", "dx", "write") }}
{% endcall %}
{% endcall %}
