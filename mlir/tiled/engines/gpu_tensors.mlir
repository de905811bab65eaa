{#- A GPU's access to a tensor. Every buffer is read as 32-bit words, so no device needs a narrower type. -#}
{% from "tiled/syntax.mlir" import let, named -%}
{% from "tiled/interface.mlir" import V, Buffer, buffer, sizes with context -%}
{% set Bits, per_word = "vector<4xi32>", {"f32": 1, "i32": 1, "f16": 2, "bf16": 2, "i8": 4} -%}

{% macro _function(name, rest="", result="") -%}
func.func private @{{ name }}(%matrix: index, %row: index, %column: index{{ rest }}){{ " -> " ~ result if result }} {
  {{ sizes() }}
{%- endmacro %}

{#- `run` elements as they lie in memory. A matmul fetches these, and decodes them only a step later. -#}
{% macro Words(name, run=4) -%}
vector<{{ run // per_word[tensors[name].element] }}xi32>
{%- endmacro %}

{% macro tensor(name, rows, columns) -%}
{% set element, start = tensors[name].element, tensors[name].start -%}
{% set packed = per_word[element] -%}
{% set size = 32 // packed -%}
{% set locate -%}
  {% call let() %}
    inside = row < {{ rows }} and column < {{ columns }}
    index = ({{ start }}) * {{ packed }} + (matrix * ({{ rows }}) + row) * {{ columns }} + column
  {% endcall %}
{%- endset -%}

{{ _function(name ~ ".bits", result="i32") }}
  {{ locate }}
  {{ buffer(name, "i32") }}
  {% call let() %} at = index // {{ packed }} if inside else 0 {% endcall %}
  %word = memref.load %buffer[%at] : {{ Buffer("i32") }}
  %position = arith.index_castui %index : index to i32
  {% call let("i32") %} bits = {{ "word" if packed == 1 else "word >> position %% %d * %d & %d" % (packed, size, 2 ** size - 1) }} if inside else 0 {% endcall %}
  return %bits : i32
}

{% for run in (4, 8) if run <= 4 * packed %}
{%- set Run = Words(name, run) %}
{{ _function(name ~ ".words" ~ run, result=Run) }}
  {%- if columns % run == 0 %}
  {{ locate }}
  {{ buffer(name, Run) }}
  %zeros = arith.constant dense<0> : {{ Run }}
  %words = scf.if %inside -> {{ Run }} {
    {% call let() %} at = index // {{ run }} {% endcall %}
    %loaded = memref.load %buffer[%at] : {{ Buffer(Run) }}
    scf.yield %loaded : {{ Run }}
  } else {
    scf.yield %zeros : {{ Run }}
  }
  {%- else %}
  {%- for lane in range(run) %}
  {% call let() %} column_{{ lane }} = column + {{ lane }} {% endcall %}
  %bits_{{ lane }} = {% if lane < columns -%}
    func.call @{{ name }}.bits(%matrix, %row, %column_{{ lane }}) : (index, index, index) -> i32
    {%- else %}arith.constant 0 : i32{% endif %}
  {%- endfor %}
  {%- for word in range(run // packed) %}
  {% call let("i32") %} word_{{ word }} = bits_{{ word * packed }}
    {%- for part in range(1, packed) %} | bits_{{ word * packed + part }} << {{ part * size }}{% endfor %} {% endcall %}
  {%- endfor %}
  %words = vector.from_elements {{ named("word", run // packed) }} : {{ Run }}
  {%- endif %}
  return %words : {{ Run }}
}
{% endfor %}

func.func private @{{ name }}.decode(%words: {{ Words(name) }}) -> {{ V }} {
  {%- if packed == 1 %}
  %x = arith.bitcast %words : {{ Bits }} to {{ V }}
  {%- elif packed == 4 %}
  %word = vector.extract %words[0] : i32 from {{ Words(name) }}
  %copies = vector.broadcast %word : i32 to {{ Bits }}
  %shifts = arith.constant dense<[0, 8, 16, 24]> : {{ Bits }}
  {% call let(Bits) %} steps = (copies >> shifts & 0x7F) - (copies >> shifts & 0x80) {% endcall %}
  %x = arith.sitofp %steps : {{ Bits }} to {{ V }}
  {%- else %}
  %pairs = vector.shuffle %words, %words [0, 0, 1, 1] : {{ Words(name) }}, {{ Words(name) }}
  %shifts = arith.constant dense<[0, 16, 0, 16]> : {{ Bits }}
  {% call let(Bits) %} halves = pairs >> shifts & 0xFFFF {% endcall %}
  %x = func.call @widen_{{ element }}(%halves) : ({{ Bits }}) -> {{ V }}
  {%- endif %}
  return %x : {{ V }}
}

{{ _function(name, result=V) }}
  %words = func.call @{{ name }}.words4(%matrix, %row, %column) : (index, index, index) -> {{ Words(name) }}
  %x = func.call @{{ name }}.decode(%words) : ({{ Words(name) }}) -> {{ V }}
  return %x : {{ V }}
}

{% if packed < 4 -%}
{{ _function(name ~ ".one", result="f32") }}
  %bits = func.call @{{ name }}.bits(%matrix, %row, %column) : (index, index, index) -> i32
  {%- if packed == 1 %}
  %x = arith.bitcast %bits : i32 to f32
  {%- else %}
  %halves = vector.broadcast %bits : i32 to {{ Bits }}
  %wide = func.call @widen_{{ element }}(%halves) : ({{ Bits }}) -> {{ V }}
  %x = vector.extract %wide[0] : f32 from {{ V }}
  {%- endif %}
  return %x : f32
}
{%- endif %}

{% if bindings[tensors[name].binding] -%}
{{ _function(name ~ ".store", ", %x: " ~ V) }}
  {{ locate }}
  %bits = {% if packed == 1 %}arith.bitcast %x : {{ V }} to {{ Bits }}
    {%- else %}func.call @narrow_{{ element }}(%x) : ({{ V }}) -> {{ Bits }}{% endif %}
  {%- if columns % 4 == 0 %}
  {{ buffer(name, Words(name)) }}
  {%- if packed == 2 %}
  %low = vector.shuffle %bits, %bits [0, 2] : {{ Bits }}, {{ Bits }}
  %high = vector.shuffle %bits, %bits [1, 3] : {{ Bits }}, {{ Bits }}
  {% call let(Words(name)) %} words = low | high << 16 {% endcall %}
  {%- endif %}
  scf.if %inside {
    {% call let() %} at = index // 4 {% endcall %}
    memref.store {{ "%bits" if packed == 1 else "%words" }}, %buffer[%at] : {{ Buffer(Words(name)) }}
  }
  {%- else %}
  {{ buffer(name, "i32") }}
  {%- for lane in range([columns, 4] | min) %}
  {% call let() %} inside_{{ lane }} = inside and column + {{ lane }} < {{ columns }} {% endcall %}
  scf.if %inside_{{ lane }} {
    {% call let() %}
      own = index + {{ lane }}
      at = own // {{ packed }}
    {% endcall %}
    %element = vector.extract %bits[{{ lane }}] : i32 from {{ Bits }}
    {%- if packed == 1 %}
    memref.store %element, %buffer[%at] : {{ Buffer("i32") }}
    {%- else %}
    // The other half of the word may be another thread's.
    %position = arith.index_castui %own : index to i32
    {% call let("i32") %}
      other = 0xFFFF << (1 - position % 2) * 16
      half = element << position % 2 * 16
    {% endcall %}
    %before = memref.atomic_rmw andi %other, %buffer[%at] : (i32, {{ Buffer("i32") }}) -> i32
    %cleared = memref.atomic_rmw ori %half, %buffer[%at] : (i32, {{ Buffer("i32") }}) -> i32
    {%- endif %}
  }
  {%- endfor %}
  {%- endif %}
  return
}
{%- endif %}
{%- endmacro %}
