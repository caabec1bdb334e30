<Job>
  <Designer>lighting</Designer>
  <Job>scene-7</Job>
  <Project>Harbour Lights</Project>
  <Status>Completed</Status>
  <Result>https://render.example/scene-7.mp4</Result>
</Job>
