<Job>
  <Designer>layout</Designer>
  <Job>scene-12</Job>
  <Project>Harbour Lights</Project>
  <Status>Completed</Status>
  <Result>https://render.example/scene-12.mp4</Result>
</Job>
