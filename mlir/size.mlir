{#- A size in bytes that starts out as 0: the scratch of an entry point that needs none, or a largest binding. -#}
util.func public @{{ name }}(%B: index, %T: index) -> index {
  %none = arith.constant 0 : index
  util.return %none : index
}
