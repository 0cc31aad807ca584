# Options of every command. A job's files go to `output`. In a sweep, and by default, they go to
# a folder under it, called `name` or else after the job's options.
output: ${default_output}
default_output: ???
name: null
device: auto # cpu, cuda or cuda:N

hydra:
  run: { dir: . }
  sweep: { dir: "${output}", subdir: . }
  output_subdir: null
  help:
    template: |
      ${hydra.help.header}
      Choose from a group with group=choice:

      $APP_CONFIG_GROUPS
      Set a value with a.b=value. Sweep with -m and a.b=1,2. The values are below; add --resolve
      to see each class's defaults.

      $CONFIG
