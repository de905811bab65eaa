{#- Matmuls in f32 on any GPU, with no assumption about subgroups.

    A thread keeps `rows` x `across` vectors of the tile in registers. For each step of K, the threads fetch
    both operands in blocks of 4 x 4 and lay them out in shared memory with k as the row. -#}
{% from "tiled/syntax.mlir" import let, named, repeated, carried, declared, transpose -%}
{% from "tiled/interface.mlir" import V, sizes with context -%}
{% import "tiled/engines/gpu_tensors.mlir" as access with context -%}
{% import "tiled/engines/workgroup.mlir" as group with context -%}
{% set tensor, each_item = access.tensor, group.each_item -%}
{% set down, along = tile.m // tile.rows, tile.n // (4 * tile.across) -%}
{% set threads, count, Sum = down * along, tile.rows * tile.across, V -%}
{% set Sums = repeated(V, count) -%}
{% set pitch = (tile.m + tile.n) // 4 + 1 -%}
{% set slots = [tile.buffers * tile.k * pitch, threads] | max -%}
{% set Shared = group.Shared(slots) -%}

{% macro workgroup(threads) %} workgroup_size = [{{ threads }}, 1, 1]{% endmacro %}

{% macro allocate() %}%shared = memref.alloc() : {{ Shared }}{% endmacro %}

{% macro functions() -%}
func.func private @clear(%shared: {{ Shared }}, %height: index) -> ({{ Sums }}) {
  %zeros = arith.constant dense<0.0> : {{ V }}
  return {{ repeated("%zeros", count) }} : {{ Sums }}
}
{{ group.add_up(threads, slots) }}
{%- endmacro %}

{#- Defines %k and %i: where block `number` of an operand `side` wide starts. Neighbours are near in memory. -#}
{% macro _locate(number, side, k_is_column) -%}
  {% call let() %}
    k = ({{ number }}) {{ "%% %d" % (tile.k // 4) if k_is_column else "// %d" % (side // 4) }} * 4
    i = ({{ number }}) {{ "// %d" % (tile.k // 4) if k_is_column else "%% %d" % (side // 4) }} * 4
  {% endcall %}
{%- endmacro %}

{% macro matmul(name, left, right, left_transposed, right_transposed, then, lag) -%}
{#- Factors of one type are fetched as they lie in memory, and any others as f32. -#}
{% set is_raw = right in tensors and tensors[left].element == tensors[right].element -%}
{% set Words = access.Words(left) if is_raw else V -%}
{% set left_blocks, blocks = tile.m * tile.k // 16, (tile.m + tile.n) * tile.k // 16 -%}
{% set rounds = (blocks + threads - 1) // threads -%}
{% set operands = [
  ("left", left, "block", tile.m, not left_transposed, 0),
  ("right", right, "block - %d" % left_blocks, tile.n, right_transposed, tile.m // 4)] -%}
{% set choose -%}
  {% call let() %}
    block = min(round * {{ threads }} + thread, {{ blocks - 1 }})
    is_left = block < {{ left_blocks }}
  {% endcall %}
{%- endset -%}
{% macro block_words(round) %}%words.{{ range(4 * round, 4 * round + 4) | join(", %words.") }}{% endmacro -%}

func.func private @{{ name }}.fetch_block(%round: index, %left_matrix: index, %left_i: index, %left_k: index,
    %right_matrix: index, %right_k: index, %right_i: index, %done: index) -> ({{ repeated(Words, 4) }}) {
  {{ sizes() }}
  {{ choose }}
  %fetched:4 = scf.if %is_left -> ({{ repeated(Words, 4) }}) {
  {%- for side, source, number, size, k_is_column, _ in operands %}
    {{ _locate(number, size, k_is_column) }}
    {%- set depth, offset = "%s_k + done + k" % side, "%s_i + i" % side %}
    {% call let() %} column = {{ depth if k_is_column else offset }} {% endcall %}
    {%- for row in range(4) %}
    {% call let() %} row_{{ row }} = {{ offset if k_is_column else depth }} + {{ row }} {% endcall %}
    %words_{{ row }} = func.call @{{ source }}{{ ".words4" if is_raw }}(%{{ side }}_matrix, %row_{{ row }}, %column) : (index, index, index) -> {{ Words }}
    {%- endfor %}
    scf.yield {{ named("words", 4) }} : {{ repeated(Words, 4) }}
  }{{ " else {" if loop.first }}
  {%- endfor %}
  return %fetched#0, %fetched#1, %fetched#2, %fetched#3 : {{ repeated(Words, 4) }}
}

func.func private @{{ name }}.stash_block(%shared: {{ Shared }}, %base: index, %round: index, {{ declared("words", Words, 4) }}) {
  {{ sizes() }}
  {{ choose }}
  {%- for row in range(4) %}
  %x.{{ row }} = {% if is_raw %}func.call @{{ left }}.decode(%words.{{ row }}) : ({{ Words }}) -> {{ V }}
    {%- else %}vector.shuffle %words.{{ row }}, %words.{{ row }} [0, 1, 2, 3] : {{ V }}, {{ V }}{% endif %}
  {%- endfor %}
  scf.if %is_left {
  {%- for _, _, number, size, k_is_column, first in operands %}
    {{ _locate(number, size, k_is_column) }}
    {{ transpose("transposed", "x", 4, V) if k_is_column }}
    {%- for row in range(4) %}
    {% call let() %} slot_{{ row }} = base + k * {{ pitch }} + i // 4 + {{ row * pitch + first }} {% endcall %}
    memref.store %{{ "transposed" if k_is_column else "x" }}.{{ row }}, %shared[%slot_{{ row }}] : {{ Shared }}
    {%- endfor %}
  }{{ " else {" if loop.first }}
  {%- endfor %}
  return
}

func.func private @{{ name }}.rank_one(%shared: {{ Shared }}, %left: index, %right: index, {{ declared("sum", V, count) }}) -> ({{ Sums }}) {
  {%- for column in range(tile.across) %}
  {% call let() %} right_at{{ column }} = right + {{ column * along }} {% endcall %}
  %right{{ column }} = memref.load %shared[%right_at{{ column }}] : {{ Shared }}
  {%- endfor %}
  {%- for row in range(tile.rows) %}
  {%- if row % 4 == 0 %}
  {% call let() %} left_at{{ row }} = left + {{ row // 4 * down }} {% endcall %}
  %four{{ row }} = memref.load %shared[%left_at{{ row }}] : {{ Shared }}
  {%- endif %}
  %left{{ row }} = vector.shuffle %four{{ row - row % 4 }}, %four{{ row - row % 4 }} {{ [row % 4] * 4 }} : {{ V }}, {{ V }}
  {%- for column in range(tile.across) %}{% set each = row * tile.across + column %}
  %new.{{ each }} = vector.fma %left{{ row }}, %right{{ column }}, %sum.{{ each }} : {{ V }}
  {%- endfor %}
  {%- endfor %}
  return {{ named("new", count, ".") }} : {{ Sums }}
}

func.func private @{{ name }}.fetch({{ declared("origin", "index", 7) }}) -> ({{ repeated(Words, 4 * rounds) }}) {
  {%- for round in range(rounds) %}
  %round{{ round }} = arith.constant {{ round }} : index
  {{ block_words(round) }} = func.call @{{ name }}.fetch_block(%round{{ round }}, {{ named("origin", 7, ".") }})
    : ({{ repeated("index", 8) }}) -> ({{ repeated(Words, 4) }})
  {%- endfor %}
  return {{ named("words", 4 * rounds, ".") }} : {{ repeated(Words, 4 * rounds) }}
}

func.func private @{{ name }}.stash(%shared: {{ Shared }}, %base: index, {{ declared("words", Words, 4 * rounds) }}) {
  {%- for round in range(rounds) %}
  %round{{ round }} = arith.constant {{ round }} : index
  func.call @{{ name }}.stash_block(%shared, %base, %round{{ round }}, {{ block_words(round) }})
    : ({{ Shared }}, index, index, {{ repeated(Words, 4) }}) -> ()
  {%- endfor %}
  return
}

func.func private @{{ name }}.step(%shared: {{ Shared }}, %base: index, {{ declared("sum", V, count) }}) -> ({{ Sums }}) {
  {{ sizes() }}
  {% call let() %}
    zero = 0
    end = {{ tile.k * pitch }}
    stride = {{ tile.unroll * pitch }}
  {% endcall %}
  {{ named("more", count, ".") }} = scf.for %done = %zero to %end step %stride iter_args({{ carried("part0", "sum", count) }}) -> ({{ Sums }}) {
    {%- for each in range(tile.unroll) %}
    {% call let() %}
      left{{ each }} = base + done + thread // {{ along }} + {{ each * pitch }}
      right{{ each }} = base + done + thread % {{ along }} + {{ each * pitch + tile.m // 4 }}
    {% endcall %}
    {{ named("part%d" % (each + 1), count, ".") }} = func.call @{{ name }}.rank_one(%shared, %left{{ each }}, %right{{ each }}, {{ named("part%d" % each, count, ".") }})
      : ({{ Shared }}, index, index, {{ Sums }}) -> ({{ Sums }})
    {%- endfor %}
    scf.yield {{ named("part%d" % tile.unroll, count, ".") }} : {{ Sums }}
  }
  return {{ named("more", count, ".") }} : {{ Sums }}
}

{{ group.matmul(name, Shared, V, count, Words, 4 * rounds, tile.k * pitch) }}
{%- endmacro %}

{#- Registers cannot be indexed. So each round takes the first few sums, and moves them to the back. -#}
{% macro each(name, changes) -%}
{% set few = [tile.hooks, count] | min -%}
func.func private @{{ name }}(%shared: {{ Shared }}, {{ declared("before", V, count) }}, %at: index, %height: index, %width: index)
    -> ({{ Sums }}, {{ V }}) {
  {{ sizes() }}
  {% call let() %}
    zero = 0
    few = {{ few }}
    all = {{ count }}
  {% endcall %}
  %zeros = arith.constant dense<0.0> : {{ V }}
  {{ named("after", count, ".") }}, %total = scf.for %done = %zero to %all step %few
      iter_args({{ carried("sum", "before", count) }}, %total0 = %zeros) -> ({{ Sums }}, {{ V }}) {
    {%- for each in range(few) %}
    {% call let() %}
      row{{ each }} = (done + {{ each }}) // {{ tile.across }}
      r{{ each }} = (row{{ each }} // 4 * {{ down }} + thread // {{ along }}) * 4 + row{{ each }} % 4
      c{{ each }} = ((done + {{ each }}) % {{ tile.across }} * {{ along }} + thread % {{ along }}) * 4
    {% endcall %}
    %new.{{ each }}, %term{{ each }} = func.call @{{ name }}.hook(%at, %r{{ each }}, %c{{ each }}, %sum.{{ each }})
      : (index, index, index, {{ V }}) -> ({{ V }}, {{ V }})
    %total{{ each + 1 }} = arith.addf %total{{ each }}, %term{{ each }} : {{ V }}
    {%- endfor %}
    {%- for each in range(few) %}
    func.call @{{ name }}.into(%at, %r{{ each }}, %c{{ each }}, %new.{{ each }}) : (index, index, index, {{ V }}) -> ()
    {%- endfor %}
    scf.yield {% for each in range(few, count) %}%sum.{{ each }}, {% endfor %}{{ named("new" if changes else "sum", few, ".") }}, %total{{ few }} : {{ Sums }}, {{ V }}
  }
  return {{ named("after", count, ".") }}, %total : {{ Sums }}, {{ V }}
}
{%- endmacro %}
