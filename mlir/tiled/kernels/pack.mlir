{#- Copies several tensors into one buffer, word by word, for a GPU that binds few buffers to a kernel. -#}
{% from "tiled/syntax.mlir" import let -%}
{% import "tiled/kernel.mlir" as k with context -%}
{% set V = k.vector -%}
{% set members = tensors | reject("eq", "out") | list -%}
{% call k.executable() %}
{% for name in members %}{{ k.tensor(name, name ~ "_words", 1) }}{% endfor %}
{{ k.tensor("out", "lines", 1) }}
{% call k.each_vector(1) %}
  {%- for name in members %}
  {% call let() %} {{ name }}_word = line - {{ name }}_at if line >= {{ name }}_at else {{ name }}_words {% endcall %}
  %{{ name }} = func.call @{{ name }}.bits(%column, %{{ name }}_word, %column) : (index, index, index) -> i32
  {%- endfor %}
  {% call let("i32") %} bits = {{ members | join(" | ") }} {% endcall %}
  %word = arith.bitcast %bits : i32 to f32
  %words = vector.broadcast %word : f32 to {{ V }}
  {{ k.store("out", 0, "line", 0, "words") }}
{% endcall %}
{% endcall %}
