# The rules for compose.yaml. Put your own tables here, then: docker compose -f docker/compose.yaml restart lockgate
tables:
  products: {guard: [stock]}
