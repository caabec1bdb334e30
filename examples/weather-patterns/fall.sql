-- It fell ten degrees; `within` says in how long.
PARTITION BY Station
MEASURES B.Station AS station, A.Temp - B.Temp AS fall, B.At - A.At AS took
PATTERN (A X* B)
DEFINE B AS B.Temp <= A.Temp - 10
