# The model API only.
network:
  model: true
