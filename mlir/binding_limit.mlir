{#- The most bytes that a kernel may bind. A module cannot ask Vulkan for the device's limit, so it starts with
    the least that any device has, and its caller may raise that. Shaders count bytes in 32 bits. -#}
util.global private mutable @binding_limit = {{ guaranteed }} : index

util.func public @set_binding_limit(%bytes: index) {
  %most = arith.constant {{ 2 ** 32 - 1 }} : index
  %limit = arith.minui %bytes, %most : index
  util.global.store %limit, @binding_limit : index
  util.return
}
