{#- A template that stands in for an op defines one private function, with `signature`.
    It takes the op's tensors, then its sizes, then each dynamic dimension of each result. -#}

{% macro signature(name, tensors, sizes, results) -%}
{% set comma = joiner(", ") -%}
func.func private @{{ name }}(
    {%- for tensor, type in tensors.items() %}{{ comma() }}%{{ tensor }}: {{ type }}{% endfor %}
    {%- for size in sizes %}{{ comma() }}%{{ size }}: index{% endfor %}
    {%- for result, type in results.items() %}{% for axis in type.dynamic -%}
      {{ comma() }}%{{ result }}_d{{ axis }}: index
    {%- endfor %}{% endfor -%}
  ) -> ({{ results.values() | join(", ") }})
{%- endmacro %}

{#- Defines %<tensor>_d<axis> for each dynamic dimension of an operand. -#}
{% macro measure(tensor, type) -%}
{% for axis in type.dynamic %}
  %{{ tensor }}_axis{{ axis }} = arith.constant {{ axis }} : index
  %{{ tensor }}_d{{ axis }} = tensor.dim %{{ tensor }}, %{{ tensor }}_axis{{ axis }} : {{ type }}
{%- endfor %}
{%- endmacro %}

{% macro dims(tensor, type) -%}
{% for axis in type.dynamic %}%{{ tensor }}_d{{ axis }}{{ ", " if not loop.last }}{% endfor %}
{%- endmacro %}

{#- A type with its dynamic dimensions, as the flow and hal dialects write it. -#}
{% macro shaped(tensor, type) -%}
{{ type }}{% if type.dynamic %}{{ "{" }}{{ dims(tensor, type) }}{{ "}" }}{% endif %}
{%- endmacro %}

{% macro affine(rank, axes) -%}
affine_map<({% for axis in range(rank) %}d{{ axis }}{{ ", " if not loop.last }}{% endfor %}) -> (
  {%- for axis in axes %}{{ 0 if axis is none else "d" ~ axis }}{{ ", " if not loop.last }}{% endfor %})>
{%- endmacro %}

{% macro parallel(rank) -%}
iterator_types = [{{ (['"parallel"'] * rank) | join(", ") }}]
{%- endmacro %}

{#- Defines %<tensor>, each element of which the caller's block yields from the indices %i0, %i1, ... -#}
{% macro generate(tensor, type) -%}
  %{{ tensor }}_empty = tensor.empty({{ dims(tensor, type) }}) : {{ type }}
  %{{ tensor }} = linalg.generic {indexing_maps = [{{ affine(type.rank, range(type.rank)) }}], {{ parallel(type.rank) }}}
      outs(%{{ tensor }}_empty : {{ type }}) {
  ^bb0(%unset: {{ type.element }}):
    {%- for axis in range(type.rank) %}
    %i{{ axis }} = linalg.index {{ axis }} : index
    {%- endfor %}
    {{- caller() }}
  } -> {{ type }}
{%- endmacro %}
