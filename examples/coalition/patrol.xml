<report>
  <originatorConfidentialityLabel xmlns="urn:nato:stanag:4774:confidentialitymetadatalabel:1:0">
    <ConfidentialityInformation>
      <PolicyIdentifier>EXERCISE</PolicyIdentifier>
      <Classification>RESTRICTED</Classification>
      <Category TagName="Releasable To" Type="PERMISSIVE">
        <GenericValue>SWE</GenericValue>
      </Category>
    </ConfidentialityInformation>
  </originatorConfidentialityLabel>
  <text>The patrol leaves at dawn.</text>
</report>
