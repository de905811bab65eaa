{#- Returns the buffers that a module's globals hold. Only the function is kept. -#}
{% for each in held %}util.global private @{{ each }} : !hal.buffer
{% endfor -%}
{% set types = (["!hal.buffer"] * held | length) | join(", ") -%}
util.func public @{{ name }}() -> ({{ types }}) {
  {%- for each in held %}
  %held{{ loop.index }} = util.global.load @{{ each }} : !hal.buffer
  {%- endfor %}
  util.return {% for each in held %}%held{{ loop.index }}{{ ", " if not loop.last }}{% endfor %} : {{ types }}
}
