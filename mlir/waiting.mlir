{#- An entry point that returns when its results are ready, over the one that signals a fence. -#}
{% set types = ["!hal.buffer_view"] * entry.inputs | length + ["!hal.buffer"] * (entry.results | length + 1) -%}
{% set views = (["!hal.buffer_view"] * entry.results | length) | join(", ") -%}
util.func public @{{ entry.name }}(
    {%- for type in types %}%argument{{ loop.index0 }}: {{ type }}{{ ", " if not loop.last }}{% endfor -%}
  ) -> ({{ views }}) attributes {iree.abi.stub} {
  %first = arith.constant 0 : index
  %forever = arith.constant -1 : i32
  %device = hal.devices.get %first : !hal.device
  %at_once = util.null : !hal.fence
  %done = hal.fence.create device(%device : !hal.device) flags("None") : !hal.fence
  %results:{{ entry.results | length }} = util.call @{{ entry.name }}_async(
      {%- for type in types %}%argument{{ loop.index0 }}, {% endfor %}%at_once, %done)
    : ({{ types | join(", ") }}, !hal.fence, !hal.fence) -> ({{ views }})
  %status = hal.fence.await until([%done]) timeout_millis(%forever) flags("None") : i32
  util.status.check_ok %status, "{{ entry.name }}: the device failed"
  util.return {% for result in entry.results %}%results#{{ loop.index0 }}{{ ", " if not loop.last }}{% endfor %} : {{ views }}
}
util.func private @{{ entry.name }}_async({{ types | join(", ") }}, !hal.fence, !hal.fence) -> ({{ views }})
