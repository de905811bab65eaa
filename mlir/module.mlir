module @dragon_iree {
{% for function in functions %}
{{ function }}
{% endfor %}
}
