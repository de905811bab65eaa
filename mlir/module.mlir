module @dragon_iree {
{%- for name, type in (weights | default({})).items() %}
util.global private @"{{ name }}" = #flow.parameter.named<"weights"::"{{ name.removeprefix("weights/") }}"> : {{ type }}
{%- endfor %}
{% for function in functions %}
{{ function }}
{% endfor %}
}
