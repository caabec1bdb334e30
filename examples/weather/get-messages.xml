<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/" xmlns:wsnt="http://docs.oasis-open.org/wsn/b-2">
  <s:Body><wsnt:GetMessages/></s:Body>
</s:Envelope>
