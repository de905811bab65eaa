{#- Shorthand for the kernels' templates. -#}

{#- Defines the values that the caller's block assigns. compiler/_integers.py has the syntax. -#}
{% macro let(type="index") -%}
{% set truth = type | replace("i32", "i1") if "vector" in type else "i1" -%}
{% for result, kind, operation, operands in integer_steps(caller()) %}
  %{{ result }} = arith.
  {%- if kind == "constant" %}constant {{ "dense<%s>" % operation if "vector" in type else operation }} : {{ type }}
  {%- elif kind == "compare" %}cmpi {{ operation }}, %{{ operands | join(", %") }} : {{ type }}
  {%- elif kind == "select" %}select %{{ operands | join(", %") }} : {{ truth }}, {{ type }}
  {%- else %}{{ operation }} %{{ operands | join(", %") }} : {{ truth if kind == "logic" else type }}
  {%- endif %}
{%- endfor %}
{%- endmacro %}

{#- Defines %<name>_0, %<name>_1, ... from formulas. `named` lists them. -#}
{% macro arguments(name, formulas) -%}
{% call let() %}{% for formula in formulas %}
{{ name }}_{{ loop.index0 }} = {{ formula }}
{%- endfor %}{% endcall %}
{%- endmacro %}

{% macro named(name, count, separator="_") -%}
{% for each in range(count) %}%{{ name }}{{ separator }}{{ each }}{{ ", " if not loop.last }}{% endfor %}
{%- endmacro %}

{% macro repeated(type, count) -%}
{{ ([type] * count) | join(", ") }}
{%- endmacro %}

{#- %<name>.0, %<name>.1, ... carried through a loop or passed to a function, as one group of values. -#}
{% macro carried(name, initial, count) -%}
{% for each in range(count) %}%{{ name }}.{{ each }} = %{{ initial }}.{{ each }}{{ ", " if not loop.last }}{% endfor %}
{%- endmacro %}

{% macro declared(name, type, count) -%}
{% for each in range(count) %}%{{ name }}.{{ each }}: {{ type }}{{ ", " if not loop.last }}{% endfor %}
{%- endmacro %}

{#- Defines the rows %<result>.i of the transpose of the square whose rows are %<square>.i. Each round
    swaps the off-diagonal blocks of one size. -#}
{% macro transpose(result, square, size, type) -%}
{% for round in range((size - 1).bit_length()) %}
{%- set block, source = 2 ** round, square if loop.first else result ~ ".round" ~ (round - 1) %}
{%- set target = result if loop.last else result ~ ".round" ~ round %}
{%- for row in range(size) %}
  {%- set lower = row // block % 2 %}
  %{{ target }}.{{ row }} = vector.shuffle %{{ source }}.{{ row - lower * block }}, %{{ source }}.{{ row + (1 - lower) * block }} [
    {%- for column in range(size) %}{% set right = column // block % 2 -%}
    {{ right * size + column + (lower - right) * block }}{{ ", " if not loop.last }}
    {%- endfor %}] : {{ type }}, {{ type }}
{%- endfor %}
{%- endfor %}
{%- endmacro %}
