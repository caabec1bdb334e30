<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/" xmlns:wsnt="http://docs.oasis-open.org/wsn/b-2"
    xmlns:wsa="http://www.w3.org/2005/08/addressing" xmlns:w="urn:example:weather">
  <s:Body>
    <wsnt:Subscribe>
      <wsnt:ConsumerReference><wsa:Address>harbour</wsa:Address></wsnt:ConsumerReference>
      <wsnt:Filter>
        <wsnt:TopicExpression Dialect="http://docs.oasis-open.org/wsn/t-1/TopicExpression/Full">w:coast/*</wsnt:TopicExpression>
        <wsnt:MessageContent Dialect="urn:infod:dialect:filter">Speed &gt; 20</wsnt:MessageContent>
      </wsnt:Filter>
      <wsnt:InitialTerminationTime>PT1H</wsnt:InitialTerminationTime>
    </wsnt:Subscribe>
  </s:Body>
</s:Envelope>
