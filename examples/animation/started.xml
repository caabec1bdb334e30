<Job>
  <Designer>layout</Designer>
  <Job>scene-12</Job>
  <Project>Harbour Lights</Project>
  <Status>Started</Status>
</Job>
