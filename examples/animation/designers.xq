for $job in doc("jobs")
where $job/Designer = $consumer/EmployeeName and $job/Status = "Completed"
return ($job/Job, $job/Result)
