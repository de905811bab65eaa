{#- The calling convention: inputs, then storage for each result, then scratch.
    IREE checks ranks, dtypes, fixed dimensions and storage sizes. It erases JAX's own checks of B and T,
    so they are made again here with cf.assert, which it keeps.
    Across a loop or a branch IREE overlaps live arrays in the scratch, so a function with one allocates. -#}
{% from "macros.mlir" import measure -%}
func.func public @{{ name }}(
    {%- for tensor, type in inputs.items() %}
    %in.{{ tensor }}: {{ type }} {iree.abi.name = "{{ tensor }}"},
    {%- endfor %}
    {%- for result in results %}
    %storage.{{ result }}: !hal.buffer {iree.abi.output = {{ loop.index0 }} : index},
    {%- endfor %}
    %scratch: !hal.buffer{{ " {iree.abi.transients}" if uses_scratch }}) -> ({{ results.values() | join(", ") }}) {
  {%- for tensor, type in inputs.items() %}{{ measure("in." ~ tensor, type) }}{% endfor %}
  %zero = arith.constant 0 : index
  %most_rows = arith.constant {{ most_rows }} : index
  %rows_0 = arith.constant {{ heads }} : index
  {%- for letter, uses in letters.items() %}
  {%- set first = "%in." ~ uses[0][0] ~ "_d" ~ uses[0][1] %}
  %has_{{ letter }} = arith.cmpi ugt, {{ first }}, %zero : index
  cf.assert %has_{{ letter }}, "{{ uses[0][0] }}: {{ letter }} must be at least 1"
  {%- for tensor, axis in uses[1:] %}
  %agrees.{{ tensor }}.{{ letter }}.{{ axis }} = arith.cmpi eq, %in.{{ tensor }}_d{{ axis }}, {{ first }} : index
  cf.assert %agrees.{{ tensor }}.{{ letter }}.{{ axis }}, "{{ tensor }}: its {{ letter }} differs from that of {{ uses[0][0] }}"
  {%- endfor %}
  // A quotient, since a product could wrap around.
  %most_{{ letter }} = arith.divui %most_rows, %rows_{{ loop.index0 }} : index
  %{{ letter }}_fits = arith.cmpi ule, {{ first }}, %most_{{ letter }} : index
  cf.assert %{{ letter }}_fits, "B * H * T must be at most {{ most_rows }}"
  %rows_{{ loop.index }} = arith.muli %rows_{{ loop.index0 }}, {{ first }} : index
  {%- endfor %}

  {%- for weight, type in weights.items() %}
  %weight{{ loop.index0 }} = util.global.load immutable @"{{ weight }}" : {{ type }}
  {%- endfor %}
  {%- for result in flagged %}
  // An input's buffer has no name yet. compiler/_convention.py puts it in place of this %scratch.
  %same.{{ result }} = util.cmp.eq %storage.{{ result }}, %scratch : !hal.buffer
  %in_place.{{ result }} = arith.index_castui %same.{{ result }} : i1 to index
  {%- endfor %}
  {% for result in results %}%out.{{ result }}{{ ", " if not loop.last }}{% endfor %} = func.call @{{ body }}(
      {%- for weight in weights %}%weight{{ loop.index0 }}, {% endfor %}
      {%- for tensor in inputs %}%in.{{ tensor }}{{ ", " if not loop.last }}{% endfor %}
      {%- for result in flagged %}, %in_place.{{ result }}{% endfor %})
      : ({{ (weights.values() | list + inputs.values() | list + ["index"] * flagged | length) | join(", ") }}) -> ({{ results.values() | join(", ") }})
  return {% for result in results %}%out.{{ result }}{{ ", " if not loop.last }}{% endfor %} : {{ results.values() | join(", ") }}
}
