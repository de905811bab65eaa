{#- Matmuls of f16 on Vulkan's cooperative matrices or CUDA's WMMA, with sums in f32.

    A subgroup keeps `rows` x `across` fragments of the tile. Both operands pass through shared memory as they
    lie, eight elements to a slot. Which thread holds which element of a fragment is the driver's secret,
    so a hook sees the sums by way of shared memory too. -#}
{% from "tiled/syntax.mlir" import let, named, repeated, declared -%}
{% from "tiled/interface.mlir" import V, sizes with context -%}
{% import "tiled/engines/gpu_tensors.mlir" as access with context -%}
{% import "tiled/engines/workgroup.mlir" as group with context -%}
{% set tensor, each_item = access.tensor, group.each_item -%}
{% set side, subgroup = tile.fragment, tile.subgroup -%}
{% set down, along = tile.m // (side * tile.rows), tile.n // (side * tile.across) -%}
{% set threads, count = down * along * subgroup, tile.rows * tile.across -%}
{% macro Fragment(element, role) %}!gpu.mma_matrix<{{ side }}x{{ side }}x{{ element }}, "{{ role }}Op">{% endmacro -%}
{% set Sum, Words = Fragment("f32", "C"), "vector<4xi32>" -%}
{% set Sums = repeated(Sum, count) -%}
{#- One spare slot in each row spreads a fragment's rows over the banks. An operand may lie either way. -#}
{% set left_slots = tile.m * tile.k // 8 + [tile.m, tile.k] | max -%}
{% set buffer_slots = left_slots + tile.n * tile.k // 8 + [tile.n, tile.k] | max -%}
{% set staged_pitch = side * tile.across // 4 + 1 -%}
{% set slots = [tile.buffers * buffer_slots, down * along * side * staged_pitch, threads] | max -%}
{% set Shared = group.Shared(slots) -%}
{#- Vulkan counts a row's stride in slots, and CUDA in elements. -#}
{% set operand_unit, sum_unit = (8, 4) if wmma else (1, 1) -%}

{% macro workgroup(threads) %} workgroup_size = [{{ threads }}, 1, 1] subgroup_size = {{ subgroup }}{% endmacro %}

{% macro allocate() %}%shared = memref.alloc() : {{ Shared }}{% endmacro %}

{#- Defines %top and %side: the first row and column of this subgroup's part of the tile. -#}
{% set part -%}
  {{ sizes() }}
  {% call let() %}
    subgroup = thread // {{ subgroup }}
    top = subgroup // {{ along }} * {{ side * tile.rows }}
    side = subgroup % {{ along }} * {{ side * tile.across }}
  {% endcall %}
{%- endset %}

{% macro functions() -%}
func.func private @clear(%shared: {{ Shared }}, %height: index) -> ({{ Sums }}) {
  %zero = arith.constant 0.0 : f32
  %zeros = gpu.subgroup_mma_constant_matrix %zero : {{ Sum }}
  return {{ repeated("%zeros", count) }} : {{ Sums }}
}
{{ group.add_up(threads, slots) }}
{%- endmacro %}

{% macro matmul(name, left, right, left_transposed, right_transposed, then, lag) -%}
{#- For each operand: its tensor, its size, whether k runs along a row, and its first slot. -#}
{% set operands = {
  "left": (left, tile.m, not left_transposed, 0),
  "right": (right, tile.n, right_transposed, left_slots)} -%}
{% set fetches = (tile.m + tile.n) * tile.k // 8 // threads -%}
{% set Fetched = repeated(Words, fetches) -%}

{#- The caller's block runs for each slot that this thread moves: %row and %column place it in its operand. -#}
{% macro each_slot() -%}
  {%- for operand, (source, size, k_is_column, first) in operands.items() %}
  {%- set across = (tile.k if k_is_column else size) // 8 %}
  {%- for round in range(size * tile.k // 8 // threads) %}
  {%- set number = round + (tile.m * tile.k // 8 // threads if operand == "right" else 0) %}
  {% call let() %}
    row{{ number }} = ({{ round * threads }} + thread) // {{ across }}
    column{{ number }} = thread % {{ across }}
  {% endcall %}
  {{ caller(number, operand, source, k_is_column, first, across + 1) }}
  {%- endfor %}
  {%- endfor %}
{%- endmacro -%}

{% macro fragment(result, operand, i, k) -%}
  {%- set _, size, k_is_column, first = operands[operand] %}
  {%- set pitch, (row, column) = (tile.k if k_is_column else size) // 8 + 1, (i, k) if k_is_column else (k, i) %}
  {% call let() %} {{ result }}_slot = base + {{ first }} + ({{ row }}) * {{ pitch }} + ({{ column }}) // 8 {% endcall %}
  %{{ result }} = gpu.subgroup_mma_load_matrix %shared[%{{ result }}_slot] leadDimension {{ pitch * operand_unit }}
    {{ "transpose" if k_is_column == (operand == "right") }} : {{ Shared }} -> {{ Fragment("f16", "A" if operand == "left" else "B") }}
{%- endmacro -%}

func.func private @{{ name }}.fetch(%left_matrix: index, %left_i: index, %left_k: index,
    %right_matrix: index, %right_k: index, %right_i: index, %done: index) -> ({{ Fetched }}) {
  {{ sizes() }}
  {% call(number, operand, source, k_is_column, first, pitch) each_slot() %}
    {%- set depth, offset = "%s_k + done" % operand, "%s_i" % operand %}
    {% call let() %}
      from_row{{ number }} = {{ offset if k_is_column else depth }} + row{{ number }}
      from_column{{ number }} = {{ depth if k_is_column else offset }} + column{{ number }} * 8
    {% endcall %}
    %words.{{ number }} = func.call @{{ source }}.words8(%{{ operand }}_matrix, %from_row{{ number }}, %from_column{{ number }})
      : (index, index, index) -> {{ Words }}
  {% endcall %}
  return {{ named("words", fetches, ".") }} : {{ Fetched }}
}

func.func private @{{ name }}.stash(%shared: {{ Shared }}, %base: index, {{ declared("words", Words, fetches) }}) {
  {{ sizes() }}
  {% call(number, operand, source, k_is_column, first, pitch) each_slot() %}
    {% call let() %} slot{{ number }} = base + {{ first }} + row{{ number }} * {{ pitch }} + column{{ number }} {% endcall %}
    %bits{{ number }} = arith.bitcast %words.{{ number }} : {{ Words }} to {{ V }}
    memref.store %bits{{ number }}, %shared[%slot{{ number }}] : {{ Shared }}
  {% endcall %}
  return
}

func.func private @{{ name }}.step(%shared: {{ Shared }}, %base: index, {{ declared("sum0", Sum, count) }}) -> ({{ Sums }}) {
  {{ part }}
  {%- for k in range(tile.k // side) %}
  {%- for column in range(tile.across) %}
  {{ fragment("right%d_%d" % (k, column), "right", "side + %d" % (column * side), k * side) }}
  {%- endfor %}
  {%- for row in range(tile.rows) %}
  {{ fragment("left%d_%d" % (k, row), "left", "top + %d" % (row * side), k * side) }}
  {%- for column in range(tile.across) %}{% set each = row * tile.across + column %}
  %sum{{ k + 1 }}.{{ each }} = gpu.subgroup_mma_compute %left{{ k }}_{{ row }}, %right{{ k }}_{{ column }}, %sum{{ k }}.{{ each }}
    {%- if wmma %} {{ "a_transpose" if left_transposed }} {{ "b_transpose" if right_transposed }}{% endif %}
    : {{ Fragment("f16", "A") }}, {{ Fragment("f16", "B") }} -> {{ Sum }}
  {%- endfor %}
  {%- endfor %}
  {%- endfor %}
  return {{ named("sum%d" % (tile.k // side), count, ".") }} : {{ Sums }}
}

{{ group.matmul(name, Shared, Sum, count, Words, fetches, buffer_slots) }}
{%- endmacro %}

{% macro each(name, changes) -%}
{% set vectors = staged_pitch - 1 -%}
{% set rounds = side * vectors // subgroup -%}
{% set few = [tile.hooks, rounds] | min -%}
// One row of fragments.
func.func private @{{ name }}.row(%shared: {{ Shared }}, %at: index, %offset: index, %before: {{ V }}, {{ declared("sum", Sum, tile.across) }})
    -> ({{ V }}, {{ repeated(Sum, tile.across) }}) {
  {{ part }}
  {% call let() %}
    base = subgroup * {{ side * staged_pitch }}
    c = side + thread % {{ vectors }} * 4
  {% endcall %}
  {{ group.barrier() }}
  {%- for column in range(tile.across) %}
  {% call let() %} fragment{{ column }} = base + {{ column * side // 4 }} {% endcall %}
  gpu.subgroup_mma_store_matrix %sum.{{ column }}, %shared[%fragment{{ column }}] leadDimension {{ staged_pitch * sum_unit }} : {{ Sum }}, {{ Shared }}
  {%- endfor %}
  {{ group.barrier() }}
  {% call let() %}
    zero = 0
    few = {{ few }}
    rounds = {{ rounds }}
  {% endcall %}
  %total = scf.for %done = %zero to %rounds step %few iter_args(%total0 = %before) -> {{ V }} {
    {%- for each in range(few) %}
    {% call let() %}
      line{{ each }} = (done + {{ each }}) * {{ subgroup // vectors }} + thread % {{ subgroup }} // {{ vectors }}
      slot{{ each }} = base + line{{ each }} * {{ staged_pitch }} + thread % {{ vectors }}
      r{{ each }} = top + offset + line{{ each }}
    {% endcall %}
    %old{{ each }} = memref.load %shared[%slot{{ each }}] : {{ Shared }}
    %new{{ each }}, %term{{ each }} = func.call @{{ name }}.hook(%at, %r{{ each }}, %c, %old{{ each }})
      : (index, index, index, {{ V }}) -> ({{ V }}, {{ V }})
    %total{{ each + 1 }} = arith.addf %total{{ each }}, %term{{ each }} : {{ V }}
    {%- endfor %}
    {%- for each in range(few) %}
    func.call @{{ name }}.into(%at, %r{{ each }}, %c, %new{{ each }}) : (index, index, index, {{ V }}) -> ()
    {%- if changes %}
    memref.store %new{{ each }}, %shared[%slot{{ each }}] : {{ Shared }}
    {%- endif %}
    {%- endfor %}
    scf.yield %total{{ few }} : {{ V }}
  }
  {%- if changes %}
  {{ group.barrier() }}
  {%- for column in range(tile.across) %}
  %changed.{{ column }} = gpu.subgroup_mma_load_matrix %shared[%fragment{{ column }}] leadDimension {{ staged_pitch * sum_unit }} : {{ Shared }} -> {{ Sum }}
  {%- endfor %}
  {%- endif %}
  return %total, {{ named("changed" if changes else "sum", tile.across, ".") }} : {{ V }}, {{ repeated(Sum, tile.across) }}
}

func.func private @{{ name }}(%shared: {{ Shared }}, {{ declared("sum", Sum, count) }}, %at: index, %height: index, %width: index)
    -> ({{ Sums }}, {{ V }}) {
  %total0 = arith.constant dense<0.0> : {{ V }}
  {%- for row in range(tile.rows) %}{% set these = range(row * tile.across, (row + 1) * tile.across) %}
  %offset{{ row }} = arith.constant {{ row * side }} : index
  %total{{ row + 1 }}, %new.{{ these | join(", %new.") }} = func.call @{{ name }}.row(%shared, %at, %offset{{ row }}, %total{{ row }}, %sum.{{ these | join(", %sum.") }})
    : ({{ Shared }}, index, index, {{ V }}, {{ repeated(Sum, tile.across) }}) -> ({{ V }}, {{ repeated(Sum, tile.across) }})
  {%- endfor %}
  return {{ named("new", count, ".") }}, %total{{ tile.rows }} : {{ Sums }}, {{ V }}
}
{%- endmacro %}
