laboratory:
  _target_: sgccca.io.epfl.laboratory
  root: ${data.root}
terrace:
  _target_: sgccca.io.epfl.terrace
  root: ${data.root}
basketball:
  _target_: sgccca.io.epfl.basketball
  root: ${data.root}
