# The model API, downloads from package registries, and fetches from the git remotes.
network:
  model: true
  remotes: true
  allow: ["preset:npm", "preset:pypi", "preset:go", "preset:crates", "preset:maven", "preset:rubygems", "preset:apt"]
